# The target `tidy` runs clang-tidy on the C files that have changed since they passed, or whose
# headers have. A change to clang-tidy or to the project's flags checks all, which takes minutes.
find_program(CLANG_TIDY clang-tidy)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     support/*.c protocol/*.c common/*.c server/*.c gateway/*.c cli/*.c kernels/*.c)
list(FILTER sources EXCLUDE REGEX /node_modules/)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tidied)
foreach(source ${sources})
    string(REPLACE / - name ${source})
    set(stamp ${PROJECT_BINARY_DIR}/tidied/${name})
    set(path ${PROJECT_SOURCE_DIR}/${source})
    add_custom_command(
        OUTPUT ${stamp}
        COMMAND ${CLANG_TIDY} -p ${PROJECT_BINARY_DIR} --quiet --extra-arg=-fno-caret-diagnostics
                ${path}
        COMMAND ${CMAKE_C_COMPILER} -MM -MQ ${stamp} -MF ${stamp}.d -I ${PROJECT_SOURCE_DIR} ${path}
        COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
        DEPENDS ${path} .clang-tidy CMakeLists.txt ${CLANG_TIDY}
        DEPFILE ${stamp}.d
        COMMENT "Running clang-tidy on ${source}"
        VERBATIM)
    list(APPEND stamps ${stamp})
endforeach()
add_custom_target(tidy DEPENDS ${stamps})
