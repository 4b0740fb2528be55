cmake_minimum_required(VERSION 3.22)
project(cellrun VERSION 0.1.0 LANGUAGES C)

option(CELLRUN_GATEWAY "Build the gateway, which needs libcurl and libseccomp" ON)
option(CELLRUN_TESTS "Build the cmocka tests" OFF)
option(CELLRUN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(CELLRUN_FUZZ "Link the fuzz targets with libFuzzer; needs clang and the two above" OFF)
set(Python3_EXECUTABLE /usr/bin/python3 CACHE FILEPATH "The Python that cellrun-python embeds")
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent_core>=2.1.12 libevent_extra)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq>=4.3)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter Development)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE CELLRUN_VERSION="${PROJECT_VERSION}"
                        CELLRUN_BASE_PYTHON="${Python3_EXECUTABLE}")
# Callbacks have their signatures set for them, hence the one exception.
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wmissing-prototypes
                    -Wstrict-prototypes -Wvla -Werror -Wno-unused-parameter
                    -fstack-protector-strong)
add_link_options(LINKER:--as-needed)
if(CELLRUN_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer -g -O1)
    add_link_options(-fsanitize=address,undefined)
endif()
if(CELLRUN_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link -Wno-error)
endif()

include(cmake/Parts.cmake)
add_subdirectory(support)
add_subdirectory(protocol)
add_subdirectory(server)
add_subdirectory(kernels)
include(cmake/Install.cmake)
if(CELLRUN_TESTS)
    include(cmake/Tidy.cmake)
endif()
