# Builds the wheel's slirp4netns, with libslirp linked in. scripts/wheel fetches both sources, and
# gives their directories as SLIRP4NETNS_DIR and LIBSLIRP_DIR.
cmake_minimum_required(VERSION 3.22)
project(slirp4netns LANGUAGES C)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET glib-2.0 libseccomp)
include_directories(${PROJECT_BINARY_DIR} ${LIBSLIRP_DIR}/src)
link_libraries(PkgConfig::libraries Threads::Threads)

# Each directory's name ends in its version.
string(REGEX MATCH "([0-9]+)\\.([0-9]+)\\.([0-9]+)$" version ${LIBSLIRP_DIR})
set(SLIRP_MAJOR_VERSION ${CMAKE_MATCH_1})
set(SLIRP_MINOR_VERSION ${CMAKE_MATCH_2})
set(SLIRP_MICRO_VERSION ${CMAKE_MATCH_3})
set(SLIRP_VERSION_STRING \"${version}\")
configure_file(${LIBSLIRP_DIR}/src/libslirp-version.h.in libslirp-version.h)
file(GLOB sources ${LIBSLIRP_DIR}/src/*.c)
add_library(slirp STATIC ${sources})
target_compile_definitions(slirp PRIVATE G_LOG_DOMAIN="Slirp")

string(REGEX MATCH "[0-9.]+$" version ${SLIRP4NETNS_DIR})
file(CONFIGURE OUTPUT config.h CONTENT "#define VERSION \"${version}\"\n#define PACKAGE_VERSION VERSION\n")
file(GLOB sources ${SLIRP4NETNS_DIR}/*.c ${SLIRP4NETNS_DIR}/vendor/parson/parson.c)
add_executable(slirp4netns ${sources})
target_link_libraries(slirp4netns slirp)
install(TARGETS slirp4netns)
