pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(openssl REQUIRED IMPORTED_TARGET openssl>=3)
# Its pkg-config file would add all of libevent, beside the libevent_core that we use.
find_library(LIBEVENT_OPENSSL event_openssl HINTS ${libevent_LIBRARY_DIRS} REQUIRED)

cellrun_part(gateway_isolation isolation USES process PkgConfig::seccomp
             EXCEPT isolation/init_main.c)
cellrun_part(gateway_network network USES process)
cellrun_part(gateway_storage storage USES support)
cellrun_part(gateway_tls tls USES gateway_storage http ${LIBEVENT_OPENSSL} PkgConfig::openssl)
cellrun_part(gateway_templates templates USES gateway_isolation gateway_network protocol)
cellrun_part(gateway_sandboxes sandboxes
             USES gateway_isolation gateway_network gateway_templates http)
cellrun_part(gateway_api api USES gateway_sandboxes gateway_templates e2b_protocol)
cellrun_part(gateway_proxy proxy USES gateway_sandboxes e2b_protocol)

# This runs at the start of each sandbox, so it links no library but libc.
add_executable(cellrun-init isolation/init_main.c)
target_link_libraries(cellrun-init support)
add_dependencies(gateway_isolation cellrun-init)

add_library(gateway INTERFACE)
target_link_libraries(gateway INTERFACE gateway_api gateway_proxy gateway_tls)

configure_file(templates/cellrun_bytecode.py cellrun_bytecode.py COPYONLY)
configure_file(templates/cellrun_site.py cellrun_site.py COPYONLY)
configure_file(templates/make_venv.py make_venv.py COPYONLY)
