cellrun_part(http http USES support PkgConfig::libevent)
cellrun_part(process process USES support PkgConfig::libevent)
cellrun_part(supervisor supervisor USES process protocol)
cellrun_part(pool pool USES supervisor)
cellrun_part(interpreter interpreter USES http pool supervisor)
cellrun_part(cli cli USES interpreter EXCEPT cli/main.c)

add_executable(cellrun cli/main.c)
target_link_libraries(cellrun cli)
