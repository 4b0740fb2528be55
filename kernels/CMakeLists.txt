cellrun_part(runtime runtime USES protocol Threads::Threads)
add_subdirectory(python)
add_subdirectory(bash)
add_subdirectory(javascript)
