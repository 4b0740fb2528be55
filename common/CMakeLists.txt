cellrun_part(http http USES protocol llhttp PkgConfig::libevent PkgConfig::sodium)
cellrun_part(jupyter_api jupyter USES http)
cellrun_part(mcp_protocol mcp USES http)
cellrun_part(metrics metrics USES support)
cellrun_part(process process USES support PkgConfig::libevent Threads::Threads
             EXCEPT process/subreaper_main.c)
cellrun_part(options options USES http process)

# One of these runs for each command and each sandbox, so it links no library but libc.
add_executable(cellrun-subreaper process/subreaper_main.c process/oom_launcher.c
                                 process/oom_score.c)
target_link_libraries(cellrun-subreaper support)
add_dependencies(process cellrun-subreaper)
