cellrun_part(http http USES protocol llhttp PkgConfig::libevent PkgConfig::sodium)
cellrun_part(metrics metrics USES support)
cellrun_part(process process USES support PkgConfig::libevent Threads::Threads)
cellrun_part(options options USES http process)
