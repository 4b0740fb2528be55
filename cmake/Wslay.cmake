# Defines the target `wslay`, the WebSocket library. Debian's package has no pkg-config file.
find_path(WSLAY_INCLUDE_DIR wslay/wslay.h)
find_library(WSLAY_LIBRARY NAMES wslay wslay_static)
if(NOT WSLAY_INCLUDE_DIR OR NOT WSLAY_LIBRARY)
    message(FATAL_ERROR "cellrun needs wslay. Install libwslay-dev or wslay-devel.")
endif()
add_library(wslay INTERFACE)
target_include_directories(wslay SYSTEM INTERFACE ${WSLAY_INCLUDE_DIR})
target_link_libraries(wslay INTERFACE ${WSLAY_LIBRARY})
