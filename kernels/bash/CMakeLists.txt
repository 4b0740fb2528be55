add_executable(cellrun-bash engine.c main.c shell.c tool_commands.c)
target_link_libraries(cellrun-bash runtime)

add_executable(cellrun-tool tool_main.c)
target_link_libraries(cellrun-tool protocol)

file(GLOB bash_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.bash)
cellrun_scripts(bash cell ${bash_files})
