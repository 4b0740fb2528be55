pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)

file(GLOB others isolation/*.c network/*.c templates/*.c sandboxes/*.c proxy/*.c)
cellrun_part(gateway api USES http process e2b_protocol PkgConfig::curl PkgConfig::seccomp)
target_sources(gateway PRIVATE ${others})

configure_file(templates/make_venv.py make_venv.py COPYONLY)
