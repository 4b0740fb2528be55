/*
 * cellrun-python: embeds CPython and starts the kernel package in it.
 *
 *     cellrun-python [--python PATH] ARGUMENTS (see cellrun_kernel/launch.py)
 *
 * This is the only file that needs more than the stable ABI. The runtime is in an extension module
 * and not linked here, because this program must export its symbols for Python's extensions, and
 * ZeroMQ's or jansson's would then replace the copies that users' own packages bring.
 */
#include <Python.h>

#include "support/list.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* CPython frees little at its exit. The runtime's own tests look for leaks, with a mock engine. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
    return 1;
}
#endif

/* The interpreter whose environment to serve: a venv's, or the one that we were built against. */
static char *choose_python(int *argc, char ***argv)
{
    if (*argc > 2 && strcmp((*argv)[1], "--python") == 0) {
        *argc -= 2;
        *argv += 2;
        return text_copy((*argv)[0]);
    }
    return system_default_python();
}

/* A Python that is not embedded runs the same package itself. Returns only on failure. */
static void run_in(const char *python, char **argv)
{
    AUTO(list_free) struct list command = {0};
    list_add(&command, text_copy(python));
    list_add(&command, system_beside_executable("python"));
    while (*++argv != NULL)
        list_add(&command, text_copy(*argv));
    execv(python, command.items);
}

#ifndef CELLRUN_NO_EMBEDDING
/* Even another patch release would load extension modules that do not fit our libpython. */
static bool is_built_against(const char *python)
{
    AUTO(freep) char *given = realpath(python, NULL);
    AUTO(freep) char *ours = realpath(CELLRUN_BASE_PYTHON, NULL);
    return given != NULL && ours != NULL && strcmp(given, ours) == 0;
}

static PyStatus initialize(const char *python, int argc, char **argv)
{
    AUTO(freep) char *package = system_beside_executable("python");
    AUTO(PyConfig_Clear) PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.parse_argv = 0;

    /* With `executable` set and `home` not, CPython finds a venv just as its own main does. */
    PyStatus status = PyConfig_SetBytesArgv(&config, argc, argv);
    if (!PyStatus_Exception(status))
        status = PyConfig_SetBytesString(&config, &config.executable, python);
    if (!PyStatus_Exception(status))
        status = PyConfig_SetBytesString(&config, &config.run_filename, package);
    return PyStatus_Exception(status) ? status : Py_InitializeFromConfig(&config);
}
#endif

int main(int argc, char **argv)
{
    AUTO(freep) char *python = choose_python(&argc, &argv);
#ifndef CELLRUN_NO_EMBEDDING
    if (is_built_against(python)) {
        PyStatus status = initialize(python, argc, argv);
        if (PyStatus_Exception(status))
            Py_ExitStatusException(status);
        return Py_RunMain();
    }
#endif
    run_in(python, argv);
    log_line("cannot run %s: %s", python, strerror(errno));
    return EXIT_FAILURE;
}
