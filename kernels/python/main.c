/*
 * The program cellrun-python, which embeds CPython and runs the kernel's Python package in it.
 *
 *     cellrun-python [--python PATH] ARGUMENTS
 *
 * cellrun_kernel/launch.py describes the ARGUMENTS. If PATH is not the Python that this program was
 * built against, the program executes PATH on the same package instead.
 *
 * This is the only file that needs more than CPython's stable ABI. The C runtime is in an extension
 * module and is not linked here. This program must export its symbols to Python's extensions, and
 * the symbols of ZeroMQ or jansson would then override the copies that users' packages bring.
 */
#include <Python.h>

#include "support/list.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/*
 * Turns the leak check off, because CPython frees little when it exits. The runtime's own tests
 * check for leaks, with a mock engine.
 */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
    return 1;
}
#endif

/*
 * Returns the path of the Python whose environment the kernel uses, which the caller frees. That is
 * the value of a leading --python option, which is then removed from the arguments, or the default.
 */
static char *choose_python(int *argc, char ***argv)
{
    if (*argc > 2 && strcmp((*argv)[1], "--python") == 0) {
        *argc -= 2;
        *argv += 2;
        return text_copy((*argv)[0]);
    }
    return system_default_python();
}

/* Replaces this process with `python`, running the kernel's package. Returns only on failure. */
static void exec_python(const char *python, char **argv)
{
    AUTO(list_free) struct list command = {0};
    list_add(&command, text_copy(python));
    list_add(&command, system_beside_executable("python"));
    for (size_t i = 1; argv[i] != NULL; i++)
        list_add(&command, text_copy(argv[i]));
    execv(python, command.items);
}

#ifndef CELLRUN_NO_EMBEDDING
/*
 * Returns true if `python` resolves to the very binary that this program was built against. Even
 * another patch release would load extension modules that do not fit the embedded libpython.
 */
static bool is_built_against(const char *python)
{
    AUTO(freep) char *given = realpath(python, NULL);
    AUTO(freep) char *ours = realpath(CELLRUN_BASE_PYTHON, NULL);
    return given != NULL && ours != NULL && strcmp(given, ours) == 0;
}

/* Initializes the embedded CPython to act as `python`, with the kernel's package as its script. */
static PyStatus initialize(const char *python, int argc, char **argv)
{
    AUTO(freep) char *package = system_beside_executable("python");
    AUTO(PyConfig_Clear) PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.parse_argv = 0;

    PyStatus status = PyConfig_SetBytesArgv(&config, argc, argv);
    if (PyStatus_Exception(status))
        return status;
    /* With `executable` set and `home` unset, CPython finds a venv just as python3 does. */
    status = PyConfig_SetBytesString(&config, &config.executable, python);
    if (PyStatus_Exception(status))
        return status;
    status = PyConfig_SetBytesString(&config, &config.run_filename, package);
    if (PyStatus_Exception(status))
        return status;
    return Py_InitializeFromConfig(&config);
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
    exec_python(python, argv);
    log_line("cannot run %s: %s", python, strerror(errno));
    return EXIT_FAILURE;
}
