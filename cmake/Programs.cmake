# Installs the programs, and the files that they look for beside themselves, in the directory `home`.
install(TARGETS cellrun cellrun-subreaper cellrun-python cellrun-node cellrun-bash cellrun-tool
        DESTINATION ${home})
install(TARGETS python_native DESTINATION ${home}/python/cellrun_kernel)
if(CELLRUN_GATEWAY)
    install(TARGETS cellrun-gateway cellrun-manage cellrun-container cellrun-guest cellrun-init
                    cellrun-python-launcher cellrun-storage cellrun-sudo
            DESTINATION ${home})
    file(GLOB gateway_scripts gateway/templates/*.py)
    install(FILES ${gateway_scripts} DESTINATION ${home}/gateway)
endif()
foreach(engine python javascript bash)
    install(DIRECTORY ${PROJECT_BINARY_DIR}/${engine} DESTINATION ${home}
            PATTERN __pycache__ EXCLUDE PATTERN *.so EXCLUDE)
endforeach()
