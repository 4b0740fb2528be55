# Defines the target `llhttp`, the HTTP parser. Most systems have it as a library. Debian 12 has
# only its C sources, in the package node-llhttp, and those are compiled here.
pkg_check_modules(libllhttp QUIET IMPORTED_TARGET libllhttp)
if(libllhttp_FOUND AND NOT LLHTTP_SOURCE_DIR)
    add_library(llhttp INTERFACE)
    target_link_libraries(llhttp INTERFACE PkgConfig::libllhttp)
    return()
endif()

find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS /usr/share/llhttp DOC "The C sources of llhttp")
find_path(LLHTTP_INCLUDE_DIR llhttp.h HINTS ${LLHTTP_SOURCE_DIR}/../include PATH_SUFFIXES llhttp)
if(NOT LLHTTP_SOURCE_DIR OR NOT LLHTTP_INCLUDE_DIR)
    message(FATAL_ERROR "cellrun needs llhttp 8.1 or later. Install libllhttp-dev (on Debian 12: "
                        "node-llhttp), or give the src folder of a release as -DLLHTTP_SOURCE_DIR.")
endif()
add_library(llhttp STATIC ${LLHTTP_SOURCE_DIR}/api.c ${LLHTTP_SOURCE_DIR}/http.c
                          ${LLHTTP_SOURCE_DIR}/llhttp.c)
target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_INCLUDE_DIR})
# Before version 9, llhttp checks some of the framing only in strict mode.
target_compile_definitions(llhttp PRIVATE LLHTTP_STRICT_MODE=1)
target_compile_options(llhttp PRIVATE -w)
