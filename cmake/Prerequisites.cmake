# Looks for everything that the build needs from the system. If any of it is missing, this stops with
# one message that names it all, with the packages to install. It runs before C is enabled, so that
# a missing compiler can be on the list too.

# Records a missing thing, and its packages on Debian and on Fedora.
macro(record_missing what debian fedora)
    list(APPEND missing "${what}")
    list(APPEND debian_packages ${debian})
    list(APPEND fedora_packages ${fedora})
endmacro()

# Without pkg-config, the library's header shows whether the library is installed.
macro(need_library what module header debian fedora)
    unset(is_found)
    if(PKG_CONFIG_FOUND)
        pkg_check_modules(has_${fedora} QUIET ${module})
        set(is_found ${has_${fedora}_FOUND})
    else()
        find_path(is_found ${header} NO_CACHE)
    endif()
    if(NOT is_found)
        record_missing("${what}" ${debian} ${fedora})
    endif()
endmacro()

function(check_prerequisites)
    include(CheckLanguage)
    check_language(C)
    if(NOT CMAKE_C_COMPILER)
        unset(CMAKE_C_COMPILER CACHE) # so that the next run looks again
        record_missing("a C compiler" "gcc;libc6-dev" gcc)
    endif()
    find_package(PkgConfig QUIET)
    if(NOT PKG_CONFIG_FOUND)
        record_missing(pkg-config pkg-config pkgconf-pkg-config)
    endif()
    execute_process(COMMAND ${Python3_EXECUTABLE} -c
                            "import sysconfig; print(sysconfig.get_path('include'), end='')"
                    OUTPUT_VARIABLE python_headers)
    if(NOT EXISTS "${python_headers}/Python.h")
        record_missing("the headers of ${Python3_EXECUTABLE}" python3-dev python3-devel)
    endif()
    need_library("libevent 2.1.12" libevent_core>=2.1.12 event2/event.h
                 libevent-dev libevent-devel)
    need_library("ZeroMQ 4.3" libzmq>=4.3 zmq.h libzmq3-dev zeromq-devel)
    need_library(jansson jansson jansson.h libjansson-dev jansson-devel)
    need_library(libsodium libsodium sodium.h libsodium-dev libsodium-devel)
    need_library(zlib zlib zlib.h zlib1g-dev zlib-devel)
    find_path(WSLAY_INCLUDE_DIR wslay/wslay.h)
    if(NOT WSLAY_INCLUDE_DIR)
        record_missing(wslay libwslay-dev wslay-devel)
    endif()
    if(NOT LLHTTP_SOURCE_DIR AND NOT EXISTS /usr/share/llhttp/llhttp.c)
        set(debian_llhttp libllhttp-dev)
        if(EXISTS /etc/debian_version)
            file(STRINGS /etc/debian_version debian_version)
        endif()
        if(debian_version MATCHES "^(12|bookworm)")
            set(debian_llhttp node-llhttp)
        endif()
        need_library("llhttp 8.1 (or the src folder of its release, as -DLLHTTP_SOURCE_DIR)"
                     libllhttp llhttp.h ${debian_llhttp} llhttp-devel)
    endif()
    if(CELLRUN_GATEWAY)
        need_library(libseccomp libseccomp seccomp.h libseccomp-dev libseccomp-devel)
        need_library("OpenSSL 3" openssl>=3 openssl/ssl.h libssl-dev openssl-devel)
        need_library("SQLite 3.38" sqlite3>=3.38 sqlite3.h libsqlite3-dev sqlite-devel)
        need_library(libarchive libarchive archive.h libarchive-dev libarchive-devel)
    endif()
    if(NOT missing)
        return()
    endif()

    find_program(NPM npm)
    if(NOT NPM)
        record_missing("npm (only for JavaScript and TypeScript)" npm npm)
    endif()
    list(JOIN missing "\n    " missing)
    list(JOIN debian_packages " " debian_packages)
    list(JOIN fedora_packages " " fedora_packages)
    # CMake wraps every line of a message that is not indented.
    message(FATAL_ERROR "To build cellrun from source, this machine still needs:\n    ${missing}\n"
                        "On Debian or Ubuntu:\n    apt-get install ${debian_packages}\n"
                        "On Fedora:\n    dnf install ${fedora_packages}\n"
                        "Or install cellrun's self-contained wheel, which needs none of this.")
endfunction()
check_prerequisites()
