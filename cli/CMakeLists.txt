cellrun_part(cli . USES options e2b jupyter mcp ports workspace
             EXCEPT main.c gateway_main.c gateway_address.c gateway_check.c manage_main.c inventory.c)

add_executable(cellrun main.c)
target_link_libraries(cellrun cli)

if(CELLRUN_GATEWAY)
    add_executable(cellrun-gateway gateway_main.c gateway_address.c gateway_check.c)
    target_link_libraries(cellrun-gateway cli gateway)
    add_executable(cellrun-manage manage_main.c inventory.c)
    target_link_libraries(cellrun-manage cli gateway_storage)
endif()
