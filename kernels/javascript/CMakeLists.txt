add_executable(cellrun-node engine.c main.c)
target_link_libraries(cellrun-node runtime)

file(GLOB javascript_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.js package*.json)
cellrun_scripts(javascript ${javascript_files})

find_program(NPM npm)
if(NPM)
    set(packages ${PROJECT_BINARY_DIR}/javascript/node_modules/.package-lock.json)
    add_custom_command(
        OUTPUT ${packages}
        COMMAND ${NPM} ci --omit=dev --ignore-scripts --no-bin-links --no-audit --no-fund --silent
        DEPENDS package-lock.json
        WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/javascript
        COMMENT "Installing the JavaScript parsers")
    add_custom_target(javascript_packages ALL DEPENDS ${packages})
    add_dependencies(javascript_packages javascript_scripts)
else()
    message(WARNING "Without npm, this build cannot run JavaScript or TypeScript")
endif()
