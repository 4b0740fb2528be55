# The programs find their files beside themselves, and all links are relative, so the tree can move.
set(home lib/cellrun)
include(${CMAKE_CURRENT_LIST_DIR}/Programs.cmake)

set(staged ${PROJECT_BINARY_DIR}/staged)
file(MAKE_DIRECTORY ${staged})
file(CREATE_LINK ../${home}/cellrun ${staged}/cellrun SYMBOLIC)
install(FILES ${staged}/cellrun DESTINATION bin)

# Users cannot write bytecode there, and compiling it at each start would double the time.
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    \"${Python3_EXECUTABLE}\" -m compileall -q --invalidation-mode checked-hash -d cellrun
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${home}/python\")")

function(install_kernelspec name language program)
    list(TRANSFORM ARGN REPLACE ".+" "\"\\0\", ")
    string(JOIN "" options ${ARGN})
    configure_file(packaging/kernel.json.in ${staged}/kernels/${name}/kernel.json @ONLY)
    install(DIRECTORY ${staged}/kernels/${name} DESTINATION share/jupyter/kernels)
endfunction()
install_kernelspec(cellrun python cellrun-python)
install_kernelspec(cellrun-javascript javascript cellrun-node)
install_kernelspec(cellrun-typescript typescript cellrun-node --typescript)
install_kernelspec(cellrun-bash bash cellrun-bash)

add_custom_command(OUTPUT ${staged}/cellrun.1 COMMAND cellrun --man-page > ${staged}/cellrun.1
                   DEPENDS cellrun COMMENT "Writing the man page")
add_custom_target(man_page ALL DEPENDS ${staged}/cellrun.1)
install(FILES ${staged}/cellrun.1 DESTINATION share/man/man1)
install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions RENAME cellrun)
install(FILES README.md LICENSE packaging/systemd/cellrun.service DESTINATION share/doc/cellrun)
install(DIRECTORY docs DESTINATION share/doc/cellrun PATTERN *.py EXCLUDE)

# cellrun-python holds this minor version of CPython, and needs its standard library.
set(python_minor ${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR})
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The cellrun authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "code-execution server for AI sandboxes")
set(CPACK_PACKAGE_DESCRIPTION "Runs Python, JavaScript, TypeScript and Bash for E2B's SDKs.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "python${python_minor}, python3-ipython (>= 8.5)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "bubblewrap (>= 0.8), slirp4netns, patchelf, runc, skopeo, uidmap")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "nodejs (>= 20), python3-matplotlib, python3-pandas, r-cran-irkernel")
include(CPack)
