cellrun_part(cli . USES options e2b ports workspace
             EXCEPT main.c gateway_main.c gateway_address.c images_main.c)

add_executable(cellrun main.c)
target_link_libraries(cellrun cli)

if(CELLRUN_GATEWAY)
    add_executable(cellrun-gateway gateway_main.c gateway_address.c)
    target_link_libraries(cellrun-gateway cli gateway)
    add_executable(cellrun-images images_main.c)
    target_link_libraries(cellrun-images cli gateway_storage)
endif()
