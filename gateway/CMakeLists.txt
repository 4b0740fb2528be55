pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(openssl REQUIRED IMPORTED_TARGET openssl>=3)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3>=3.38)
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)
# Its pkg-config file would add all of libevent, beside the libevent_core that we use.
find_library(LIBEVENT_OPENSSL event_openssl HINTS ${libevent_LIBRARY_DIRS} REQUIRED)

cellrun_part(gateway_isolation isolation USES process PkgConfig::jansson PkgConfig::seccomp
             EXCEPT isolation/init_main.c)
cellrun_part(gateway_network network USES process protocol)
cellrun_part(gateway_storage storage USES process protocol PkgConfig::sqlite
             EXCEPT storage/storage_main.c storage/unpack.c)
cellrun_part(gateway_tls tls USES gateway_storage http ${LIBEVENT_OPENSSL} PkgConfig::openssl)
cellrun_part(gateway_templates templates USES gateway_isolation gateway_network gateway_storage)
cellrun_part(gateway_egress egress USES gateway_network gateway_templates gateway_tls http resolv)
cellrun_part(gateway_sandboxes sandboxes
             USES gateway_egress gateway_isolation gateway_network gateway_templates http)
cellrun_part(gateway_builds builds USES gateway_sandboxes gateway_templates)
cellrun_part(gateway_pausing pausing USES gateway_sandboxes gateway_storage)
cellrun_part(gateway_api api USES gateway_builds gateway_pausing gateway_sandboxes gateway_templates e2b_protocol)
cellrun_part(gateway_proxy proxy USES gateway_pausing gateway_sandboxes e2b_protocol)
cellrun_part(gateway_clients clients USES gateway_api gateway_proxy jupyter_api mcp_protocol)
cellrun_part(gateway_container container USES gateway_isolation gateway_storage
             EXCEPT container/main.c)
cellrun_part(gateway_guest guest USES process protocol EXCEPT guest/main.c guest/sudo_main.c)

# The gateway's helper programs. Each loads only the libraries that it calls, as most of them run at
# the start of each sandbox.
add_executable(cellrun-init isolation/init_main.c)
target_link_libraries(cellrun-init support)
add_dependencies(gateway_isolation cellrun-init)
add_executable(cellrun-container container/main.c)
target_link_libraries(cellrun-container gateway_container)
add_executable(cellrun-guest guest/main.c)
target_link_libraries(cellrun-guest gateway_guest)
add_executable(cellrun-sudo guest/sudo_main.c)
target_link_libraries(cellrun-sudo process)
add_executable(cellrun-storage storage/storage_main.c storage/unpack.c)
target_link_libraries(cellrun-storage gateway_storage PkgConfig::archive)

add_library(gateway INTERFACE)
target_link_libraries(gateway INTERFACE gateway_api gateway_clients gateway_proxy gateway_tls)

file(GLOB python_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/templates templates/*.py)
foreach(file ${python_files})
    configure_file(templates/${file} ${file} COPYONLY)
endforeach()
