# cellrun_cloudpickle(DIRECTORY)
#
# Puts cloudpickle and its licence in DIRECTORY. Cells may run in a Python that has no cloudpickle,
# or another version, so the Python kernel brings its own. The version is exact, because
# cellrun_kernel/processes/by_value.py uses cloudpickle's private functions.
set(cloudpickle_version 3.1.3)
set(cloudpickle_sha256 1654f4f18e416447210a63c5c25a135d65a292156aa5fa519dfa4baf7726dddb)
set(CLOUDPICKLE_WHEEL "" CACHE FILEPATH "cloudpickle's wheel, for a build that must not download it")

# Downloads the wheel with pip, which knows the machine's index, proxy and certificates. pip runs in
# a temporary venv, because Debian's Python has no pip of its own.
function(download_cloudpickle directory)
    message(STATUS "Downloading cloudpickle ${cloudpickle_version}")
    execute_process(COMMAND ${Python3_EXECUTABLE} -m venv ${directory}/venv
                    RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
    if(status EQUAL 0)
        execute_process(COMMAND ${directory}/venv/bin/python -m pip download --quiet --no-deps
                                --only-binary :all: --dest ${directory}
                                cloudpickle==${cloudpickle_version}
                        RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
    endif()
    file(REMOVE_RECURSE ${directory}/venv)
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "cellrun needs cloudpickle ${cloudpickle_version}, and could not "
                            "download it. Run `pip download cloudpickle==${cloudpickle_version}` "
                            "elsewhere, and give the file as -DCLOUDPICKLE_WHEEL.\n${log}")
    endif()
endfunction()

# Copies the cloudpickle that pip has installed for the build, as pyproject.toml asks.
function(copy_installed_cloudpickle directory)
    execute_process(COMMAND ${Python3_EXECUTABLE} -c "
import importlib.metadata
found = importlib.metadata.distribution('cloudpickle')
print(found.version, found.locate_file(''), sep=';', end='')"
                    OUTPUT_VARIABLE found ERROR_QUIET)
    list(POP_FRONT found version site)
    if(NOT version STREQUAL cloudpickle_version)
        message(FATAL_ERROR "A build without isolation needs cloudpickle==${cloudpickle_version} "
                            "installed for ${Python3_EXECUTABLE}.")
    endif()
    file(COPY ${site}/cloudpickle/ ${site}/cloudpickle-${version}.dist-info/licenses/LICENSE
         DESTINATION ${directory} PATTERN __pycache__ EXCLUDE)
endfunction()

function(cellrun_cloudpickle directory)
    if(SKBUILD AND NOT CLOUDPICKLE_WHEEL)
        copy_installed_cloudpickle(${directory})
        return()
    endif()
    set(downloads ${PROJECT_BINARY_DIR}/cloudpickle)
    set(wheel ${CLOUDPICKLE_WHEEL})
    if(NOT wheel)
        set(wheel ${downloads}/cloudpickle-${cloudpickle_version}-py3-none-any.whl)
        if(NOT EXISTS ${wheel})
            download_cloudpickle(${downloads})
        endif()
    endif()

    file(SHA256 ${wheel} sha256)
    if(NOT sha256 STREQUAL cloudpickle_sha256)
        message(FATAL_ERROR "${wheel} is not the wheel of cloudpickle ${cloudpickle_version}: "
                            "its SHA-256 is ${sha256}, and should be ${cloudpickle_sha256}.")
    endif()
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${downloads})
    file(COPY ${downloads}/cloudpickle/
              ${downloads}/cloudpickle-${cloudpickle_version}.dist-info/licenses/LICENSE
         DESTINATION ${directory})
endfunction()
