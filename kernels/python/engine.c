#include "kernels/python/engine.h"

#include "kernels/python/memory_reserve.h"
#include "protocol/emit.h"
#include "support/memory.h"
#include "support/processes.h"

#include <signal.h>

static void gil_release(const PyGILState_STATE *state)
{
    PyGILState_Release(*state);
}

/* Appends the members of a JSON object, which is the object's text without its braces. */
static void add_members(struct buffer *members, struct span object)
{
    buffer_add(members, object.data + 1, object.size - 2);
}

/*
 * Appends the members of the reply that a Kernel method returned, as a bytes object that holds a
 * JSON object. If `reply` is NULL, the method raised an exception: prints the exception on stderr
 * and appends the members of an error reply.
 */
static void add_reply(PyObject *reply, struct buffer *members)
{
    if (reply != NULL) {
        add_members(members, py_bytes_span(reply));
        return;
    }
    PyErr_WriteUnraisable(NULL);

    AUTO(buffer_free) struct buffer error = {0};
    emit_begin_object(&error);
    emit_text_member(&error, "status", "error");
    emit_text_member(&error, "ename", "KernelError");
    emit_key(&error, "traceback");
    emit_begin_array(&error);
    emit_end_array(&error);
    emit_text_member(&error, "evalue", "the kernel failed; stderr says why");
    emit_end_object(&error);
    add_members(members, buffer_span(&error));
}

static void kernel_info(void *self, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    AUTO(py_releasep) PyObject *info = PyObject_CallMethod(self, "kernel_info", NULL);
    add_reply(info, members);
}

/* Returns a borrowed reference to True or False. */
static PyObject *py_bool(bool value)
{
    return value ? Py_True : Py_False;
}

static void execute(void *self, const struct cell *cell, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    if (cell->keep_variables) {
        AUTO(py_releasep)
        PyObject *reply =
            PyObject_CallMethod(self, "set_environment", "N", py_bytes(cell->variables));
        add_reply(reply, members);
        return;
    }
    memory_reserve_hold();
    AUTO(py_releasep)
    PyObject *reply = PyObject_CallMethod(
        self, "execute", "NNNNNiOOOOO", py_bytes(cell->code), py_bytes(cell->variables),
        py_bytes(cell->globals), py_bytes(cell->tools), py_bytes(cell->expressions), cell->count,
        py_bool(cell->silent), py_bool(cell->store_history), py_bool(cell->allow_stdin),
        py_bool(cell->has_input), py_bool(cell->is_for_jupyter));
    add_reply(reply, members);
}

static void handle_message(void *self, const struct message *request, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    AUTO(py_releasep) PyObject *buffers = memory_check(PyList_New(0));
    for (size_t i = 0; i < request->buffers.count; i++) {
        AUTO(py_releasep) PyObject *bytes = py_bytes(request->buffers.items[i]);
        PyList_Append(buffers, memory_check(bytes));
    }
    AUTO(py_releasep)
    PyObject *reply =
        PyObject_CallMethod(self, "handle_message", "NNNO", py_bytes(request->header),
                            py_bytes(request->metadata), py_bytes(request->content), buffers);
    add_reply(reply, members);
}

static void fork_kernel(void *self, struct buffer *members)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    AUTO(py_releasep) PyObject *reply = PyObject_CallMethod(self, "fork", NULL);
    add_reply(reply, members);
}

/* Releases the result of a method that has no reply, or prints the exception that it raised. */
static void discard_result(PyObject *result)
{
    if (result == NULL)
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF(result);
}

static void directory_changed(void *self)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    discard_result(PyObject_CallMethod(self, "directory_changed", NULL));
}

static void interrupt(void *self)
{
    /*
     * If SIGINT is ignored, as it is while os.system waits, tell Python about the interrupt
     * directly. Otherwise the cell would go on to its next statement.
     */
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        PyErr_SetInterrupt();

    /* Signal the whole session, so that the cell's children stop too, as after Ctrl-C. */
    processes_signal_session(getpid(), SIGINT);
}

static void idle(void *self, int fd)
{
    AUTO(gil_release) PyGILState_STATE gil = PyGILState_Ensure();
    discard_result(PyObject_CallMethod(self, "idle", "i", fd));
}

const struct engine python_engine = {
    .describe = kernel_info,
    .execute = execute,
    .handle_message = handle_message,
    .fork = fork_kernel,
    .directory_changed = directory_changed,
    .interrupt = interrupt,
    .idle = idle,
};
