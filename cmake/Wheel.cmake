# What goes into a wheel, in place of Install.cmake: the programs, in the Python package's bin/.
set(home cellrun/bin)
include(${CMAKE_CURRENT_LIST_DIR}/Programs.cmake)

if(CELLRUN_BUNDLE)
    install(DIRECTORY ${CELLRUN_BUNDLE}/tools DESTINATION ${home} USE_SOURCE_PERMISSIONS)
    install(DIRECTORY ${CELLRUN_BUNDLE}/licenses/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
    # auditwheel sets the search path only of programs that need a bundled library. The others would
    # look for libc in the build's directories, which anyone might create on a user's machine.
    foreach(program cellrun-init cellrun-python cellrun-python-launcher cellrun-subreaper cellrun-sudo)
        install(CODE "file(RPATH_REMOVE FILE \"\${CMAKE_INSTALL_PREFIX}/${home}/${program}\")")
    endforeach()
endif()
