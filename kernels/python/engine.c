#include "kernels/python/engine.h"

#include <signal.h>

static void gil_release(const PyGILState_STATE *state)
{
    PyGILState_Release(*state);
}

/* Appends the members of the JSON object in `text`. Without one, reports why and appends `failed`.
 */
static void add_members(PyObject *text, const char *failed, struct buffer *members)
{
    Py_ssize_t size = 0;
    const char *object = text != NULL ? PyUnicode_AsUTF8AndSize(text, &size) : NULL;
    if (object != NULL) {
        buffer_add(members, object + 1, (size_t)size - 2);
    } else {
        PyErr_WriteUnraisable(NULL);
        buffer_add_text(members, failed);
    }
}

static void describe(void *self, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    AUTO(py_releasep) PyObject *info = PyObject_CallMethod(self, "describe", NULL);
    add_members(info, "\"banner\":\"\"", members);
}

static PyObject *flag(bool value)
{
    return value ? Py_True : Py_False;
}

static void execute(void *self, const struct cell *cell, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    AUTO(py_releasep)
    PyObject *reply = PyObject_CallMethod(
        self, "execute", "y#y#y#iOOO", cell->code.data, (Py_ssize_t)cell->code.size,
        cell->variables.data, (Py_ssize_t)cell->variables.size, cell->expressions.data,
        (Py_ssize_t)cell->expressions.size, cell->count, flag(cell->silent),
        flag(cell->store_history), flag(cell->allow_stdin));
    add_members(reply,
                "\"status\":\"error\",\"ename\":\"KernelError\",\"traceback\":[],"
                "\"evalue\":\"the kernel could not finish this cell; stderr says why\"",
                members);
}

static void interrupt(void *self)
{
    /* os.system ignores SIGINT while it waits, and the cell would go on to its next statement. */
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        PyErr_SetInterrupt();

    /* Like Ctrl-C at a terminal, it reaches the children that the cell waits for. */
    kill(getpgrp() == getpid() ? 0 : getpid(), SIGINT);
}

static void idle(void *self, int fd)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    AUTO(py_releasep) PyObject *none = PyObject_CallMethod(self, "idle", "i", fd);
    if (none == NULL)
        PyErr_WriteUnraisable(NULL);
}

const struct engine python_engine = {
    .describe = describe,
    .execute = execute,
    .interrupt = interrupt,
    .idle = idle,
};
