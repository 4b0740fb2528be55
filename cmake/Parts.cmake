if(CELLRUN_TESTS)
    enable_testing()
    pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
endif()

# cellrun_part(NAME DIRECTORY [USES target...] [EXCEPT file...])
#
# Makes a library of the C files in DIRECTORY, and a test of each DIRECTORY/tests/test_*.c. A test
# links all of its part and only what the part may use, so a wrong dependency fails to link.
function(cellrun_part name directory)
    cmake_parse_arguments(PARSE_ARGV 2 part "" "" "USES;EXCEPT")
    file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${directory}/*.c)
    list(REMOVE_ITEM sources "" ${part_EXCEPT})
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC ${part_USES})

    if(NOT CELLRUN_TESTS)
        return()
    endif()
    file(GLOB tests CONFIGURE_DEPENDS ${directory}/tests/test_*.c)
    foreach(source ${tests})
        get_filename_component(stem ${source} NAME_WE)
        set(test ${name}_${stem})
        add_executable(${test} ${source})
        target_link_libraries(${test} -Wl,--whole-archive $<TARGET_FILE:${name}>
                              -Wl,--no-whole-archive ${name} PkgConfig::cmocka)
        set_target_properties(${test} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
        add_test(NAME ${test} COMMAND ${test})
        set_tests_properties(${test} PROPERTIES TIMEOUT 120)
    endforeach()

    # Without libFuzzer the fuzz targets are still compiled, so that a change cannot break them unseen.
    file(GLOB fuzzers CONFIGURE_DEPENDS ${directory}/tests/fuzz_*.c)
    foreach(source ${fuzzers})
        get_filename_component(fuzzer ${source} NAME_WE)
        if(CELLRUN_FUZZ)
            add_executable(${fuzzer} ${source})
            target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
        else()
            add_library(${fuzzer} OBJECT ${source})
        endif()
        target_link_libraries(${fuzzer} ${name})
    endforeach()
endfunction()

# cellrun_scripts(DIRECTORY FILE...)
#
# Copies an engine's own files from the current source directory to DIRECTORY beside the binaries.
function(cellrun_scripts directory)
    foreach(file ${ARGN})
        set(copy ${PROJECT_BINARY_DIR}/${directory}/${file})
        add_custom_command(
            OUTPUT ${copy}
            COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${copy}
            DEPENDS ${file}
            COMMENT "Copying ${file}")
        list(APPEND copies ${copy})
    endforeach()
    add_custom_target(${directory}_scripts ALL DEPENDS ${copies})
endfunction()
