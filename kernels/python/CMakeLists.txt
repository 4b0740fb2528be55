# Builds the program cellrun-python, and beside it the directory python/, which holds the kernel's
# Python files and its extension module.
set(kernel_directory ${PROJECT_BINARY_DIR}/python)

file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
cellrun_scripts(python ${python_files})

include(${PROJECT_SOURCE_DIR}/cmake/Cloudpickle.cmake)
set(cloudpickle_directory ${kernel_directory}/cellrun_kernel/_cloudpickle)
cellrun_cloudpickle(${cloudpickle_directory})

# Compile the Python files at build time. Many images set PYTHONDONTWRITEBYTECODE, and there every
# start of a kernel would compile the files again.
list(TRANSFORM python_files PREPEND ${kernel_directory}/ OUTPUT_VARIABLE copies)
add_custom_command(
    OUTPUT compiled
    COMMAND ${Python3_EXECUTABLE} -m compileall -q --invalidation-mode checked-hash ${copies}
            ${cloudpickle_directory}
    COMMAND ${CMAKE_COMMAND} -E touch compiled
    DEPENDS python_scripts ${copies}
    COMMENT "Compiling the Python kernel")
add_custom_target(python_bytecode ALL DEPENDS compiled)

add_library(python_native MODULE dates.c digits.c encode.c engine.c environ.c memory_reserve.c module.c
            pretty.c sandbox_fork.c)
target_compile_definitions(python_native PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(python_native runtime Python3::Module)
set_target_properties(python_native PROPERTIES
    PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
    LIBRARY_OUTPUT_DIRECTORY ${kernel_directory}/cellrun_kernel)

# Image sandboxes get this one, because their Python is never the one that we would embed.
if(CELLRUN_GATEWAY)
    add_executable(cellrun-python-launcher main.c)
    target_link_libraries(cellrun-python-launcher support)
    target_include_directories(cellrun-python-launcher SYSTEM PRIVATE ${Python3_INCLUDE_DIRS})
    target_compile_definitions(cellrun-python-launcher PRIVATE CELLRUN_NO_EMBEDDING)
endif()

add_executable(cellrun-python main.c)
target_link_libraries(cellrun-python support)
target_include_directories(cellrun-python SYSTEM PRIVATE ${Python3_INCLUDE_DIRS})
if(SKBUILD)
    target_compile_definitions(cellrun-python PRIVATE CELLRUN_NO_EMBEDDING)
    return()
endif()

# Link libpython statically if the python3 binary does, because a shared libpython runs Python code
# more slowly. The static library is not position-independent, so it needs -no-pie.
execute_process(
    COMMAND ${Python3_EXECUTABLE} -c "
import sysconfig
get = sysconfig.get_config_var
is_static = 'libpython' not in open('/proc/self/maps').read()
print(get('LIBPL') + '/' + get('LIBRARY') if is_static else '', end=';')
print(get('MODLIBS'), get('LIBS'), get('SYSLIBS'), end='')"
    OUTPUT_VARIABLE linkage COMMAND_ERROR_IS_FATAL ANY)
list(GET linkage 0 static_library)
list(GET linkage 1 static_needs)

if(static_library STREQUAL "")
    target_link_libraries(cellrun-python Python3::Python)
elseif(EXISTS "${static_library}" AND NOT static_needs MATCHES "Modules/")
    separate_arguments(static_needs UNIX_COMMAND "${static_needs}")
    target_link_libraries(cellrun-python -no-pie -Wl,--export-dynamic -Wl,--whole-archive
                          ${static_library} -Wl,--no-whole-archive ${static_needs})
else()
    # Debian 13's static library lacks some object files, so execute python3 instead of embedding.
    target_compile_definitions(cellrun-python PRIVATE CELLRUN_NO_EMBEDDING)
endif()
