cellrun_part(runtime runtime USES protocol Threads::Threads)
add_subdirectory(python)
