#include "kernels/python/engine.h"

#include "support/memory.h"
#include "support/processes.h"

#include <signal.h>

static void gil_release(const PyGILState_STATE *state)
{
    PyGILState_Release(*state);
}

/* Appends the members of the JSON object that a call gave, or of an error if the call failed. */
static void add_reply(PyObject *json, struct buffer *members)
{
    if (json != NULL) {
        struct span object = py_bytes_span(json);
        buffer_add(members, object.data + 1, object.size - 2);
        return;
    }
    PyErr_WriteUnraisable(NULL);
    buffer_add_text(members, "\"status\":\"error\",\"ename\":\"KernelError\",\"traceback\":[],"
                             "\"evalue\":\"the kernel failed; stderr says why\"");
}

static void describe(void *self, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    AUTO(py_releasep) PyObject *info = PyObject_CallMethod(self, "describe", NULL);
    add_reply(info, members);
}

static PyObject *flag(bool value)
{
    return value ? Py_True : Py_False;
}

static void execute(void *self, const struct cell *cell, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    if (cell->variables_last) {
        AUTO(py_releasep)
        PyObject *kept =
            PyObject_CallMethod(self, "keep_variables", "N", py_bytes(cell->variables));
        add_reply(kept, members);
        return;
    }
    AUTO(py_releasep)
    PyObject *reply = PyObject_CallMethod(
        self, "execute", "NNNiOOOO", py_bytes(cell->code), py_bytes(cell->variables),
        py_bytes(cell->expressions), cell->count, flag(cell->silent), flag(cell->store_history),
        flag(cell->allow_stdin), flag(cell->has_input));
    add_reply(reply, members);
}

static void answer(void *self, const struct message *request, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    AUTO(py_releasep) PyObject *buffers = memory_check(PyList_New(0));
    for (size_t i = 0; i < request->buffers.count; i++) {
        AUTO(py_releasep) PyObject *bytes = py_bytes(request->buffers.items[i]);
        PyList_Append(buffers, memory_check(bytes));
    }
    AUTO(py_releasep)
    PyObject *reply =
        PyObject_CallMethod(self, "answer", "NNNO", py_bytes(request->header),
                            py_bytes(request->metadata), py_bytes(request->content), buffers);
    add_reply(reply, members);
}

static void fork_kernel(void *self, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    AUTO(py_releasep) PyObject *reply = PyObject_CallMethod(self, "fork", NULL);
    add_reply(reply, members);
}

/* Takes the result of a call that has nothing to say unless it failed. */
static void discard(PyObject *result)
{
    if (result == NULL)
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF(result);
}

static void moved(void *self)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    discard(PyObject_CallMethod(self, "moved", NULL));
}

static void interrupt(void *self)
{
    /* os.system ignores SIGINT while it waits, and the cell would go on to its next statement. */
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        PyErr_SetInterrupt();

    /* Like Ctrl-C at a terminal, it reaches the children that the cell waits for. */
    processes_signal_session(getpid(), SIGINT);
}

static void idle(void *self, int fd)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    discard(PyObject_CallMethod(self, "idle", "i", fd));
}

const struct engine python_engine = {
    .describe = describe,
    .execute = execute,
    .answer = answer,
    .fork = fork_kernel,
    .moved = moved,
    .interrupt = interrupt,
    .idle = idle,
};
