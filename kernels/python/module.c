/*
 * The extension module cellrun_kernel._native, through which the Python package uses the C runtime
 * (kernels/runtime). cellrun_kernel/_native.pyi documents each function that Python can call.
 */
#include "kernels/python/dates.h"
#include "kernels/python/encode.h"
#include "kernels/python/engine.h"
#include "kernels/python/environ.h"
#include "kernels/python/memory_reserve.h"
#include "kernels/python/pretty.h"
#include "kernels/python/sandbox_fork.h"
#include "kernels/runtime/runtime.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/system.h"

#include <stdio.h>

/* How long a fork waits for the other threads to leave native code. */
enum {
    THREAD_WAIT_MS = 3000
};

static PyModuleDef definition;

/* Returns the module's state, which is one pointer to the runtime. */
static struct runtime **module_state(PyObject *module)
{
    return PyModule_GetState(module);
}

/* Returns the runtime, or NULL with an exception set if prepare() has not been called. */
static struct runtime *runtime_of(PyObject *module)
{
    /* PyState_FindModule gives no module while the interpreter shuts down. */
    struct runtime *runtime = module == NULL ? NULL : *module_state(module);
    if (runtime == NULL)
        PyErr_SetString(PyExc_RuntimeError, "the kernel is not prepared");
    return runtime;
}

static PyObject *prepare(PyObject *module, PyObject *kernel)
{
    if (*module_state(module) != NULL)
        return PyErr_Format(PyExc_RuntimeError, "the kernel is prepared already");
    Py_INCREF(kernel);
    *module_state(module) = runtime_prepare(&python_engine, kernel);
    return Py_NewRef(Py_None);
}

static PyObject *serve(PyObject *module, PyObject *path)
{
    struct runtime *runtime = runtime_of(module);
    if (runtime == NULL)
        return NULL;
    AUTO(py_releasep) PyObject *bytes = NULL;
    if (!PyUnicode_FSConverter(path, &bytes))
        return NULL;

    const char *connection_file = PyBytes_AsString(bytes);
    struct error err;
    PyThreadState *thread = PyEval_SaveThread();
    bool served = runtime_serve(runtime, connection_file, &err);
    PyEval_RestoreThread(thread);
    if (!served)
        return PyErr_Format(PyExc_OSError, "%s", err.text);
    return Py_NewRef(Py_None);
}

/*
 * Waits until each thread in a tuple of thread ids has stopped running. Fails after THREAD_WAIT_MS.
 *
 * OpenBLAS's fork handler deadlocks if another thread is inside the library. The caller holds the
 * GIL, so a thread that has stopped running once cannot enter the library again.
 */
static bool wait_for_threads(PyObject *thread_ids, struct error *err)
{
    int64_t deadline_ms = system_monotonic_ms() + THREAD_WAIT_MS;
    for (Py_ssize_t i = 0; i < PyTuple_Size(thread_ids); i++) {
        pid_t id = (pid_t)PyLong_AsLong(PyTuple_GetItem(thread_ids, i));
        while (processes_status(id).state == 'R') {
            if (system_monotonic_ms() > deadline_ms)
                return error_set(err, ERROR_UNAVAILABLE,
                                 "a thread is busy in native code; fork again when it is done");
            usleep(1000);
        }
    }
    return true;
}

static PyObject *fork_kernel(PyObject *module, PyObject *args)
{
    struct runtime *runtime = runtime_of(module);
    PyObject *thread_ids;
    if (runtime == NULL || !PyArg_ParseTuple(args, "O!", &PyTuple_Type, &thread_ids))
        return NULL;
    pid_t pid = -1;
    struct error err;
    PyOS_BeforeFork();
    bool is_forked = false;
    if (wait_for_threads(thread_ids, &err))
        is_forked = runtime_fork(runtime, &pid, &err);
    if (is_forked && pid == 0)
        PyOS_AfterFork_Child();
    else
        PyOS_AfterFork_Parent();
    if (!is_forked)
        return PyErr_Format(PyExc_OSError, "%s", err.text);
    return PyLong_FromLong(pid);
}

/*
 * Implements sys.stdout.write and sys.stderr.write, which are C functions so that a print() runs no
 * Python code of the kernel. Returns the number of characters, or NULL with an exception set.
 */
static PyObject *write_text(PyObject *module, enum stream stream, PyObject *text)
{
    struct runtime *runtime = runtime_of(module);
    if (runtime == NULL)
        return NULL;
    if (!PyUnicode_Check(text)) {
        AUTO(py_releasep)
        PyObject *name = PyObject_GetAttrString((PyObject *)Py_TYPE(text), "__name__");
        if (name == NULL)
            return NULL;
        return PyErr_Format(PyExc_TypeError, "write() argument must be str, not %S", name);
    }

    Py_ssize_t size;
    const char *utf8 = PyUnicode_AsUTF8AndSize(text, &size);
    if (utf8 != NULL) {
        runtime_write(runtime, stream, (struct span){utf8, (size_t)size});
    } else {
        /* The text has a lone surrogate, which UTF-8 cannot hold, so write an escape for it. */
        PyErr_Clear();
        AUTO(py_releasep)
        PyObject *escaped = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
        if (escaped == NULL)
            return NULL;
        runtime_write(runtime, stream, py_bytes_span(escaped));
    }
    return PyLong_FromSsize_t(PyUnicode_GetLength(text));
}

static PyObject *write_stdout(PyObject *stream, PyObject *text)
{
    return write_text(PyState_FindModule(&definition), STREAM_STDOUT, text);
}

static PyObject *write_stderr(PyObject *stream, PyObject *text)
{
    return write_text(PyState_FindModule(&definition), STREAM_STDERR, text);
}

static PyObject *write_bytes(PyObject *module, PyObject *args)
{
    struct runtime *runtime = runtime_of(module);
    int fd;
    PyObject *bytes;
    if (runtime == NULL || !PyArg_ParseTuple(args, "iS", &fd, &bytes))
        return NULL;
    runtime_write(runtime, fd == STDOUT_FILENO ? STREAM_STDOUT : STREAM_STDERR,
                  py_bytes_span(bytes));
    return PyLong_FromSsize_t(PyBytes_Size(bytes));
}

static PyObject *flush(PyObject *module, PyObject *unused)
{
    struct runtime *runtime = runtime_of(module);
    if (runtime == NULL)
        return NULL;
    runtime_flush(runtime);
    fflush(stdout);
    return Py_NewRef(Py_None);
}

static PyObject *flush_stream(PyObject *stream, PyObject *unused)
{
    return flush(PyState_FindModule(&definition), NULL);
}

static PyObject *stream_methods(PyObject *module, PyObject *args)
{
    static PyMethodDef stdout_write = {"write", write_stdout, METH_O, NULL};
    static PyMethodDef stderr_write = {"write", write_stderr, METH_O, NULL};
    static PyMethodDef stream_flush = {"flush", flush_stream, METH_NOARGS, NULL};

    PyObject *stream;
    int fd;
    if (!PyArg_ParseTuple(args, "Oi", &stream, &fd))
        return NULL;
    PyMethodDef *stream_write = fd == STDOUT_FILENO ? &stdout_write : &stderr_write;
    return Py_BuildValue("{sNsN}", "write", PyCFunction_NewEx(stream_write, stream, NULL), "flush",
                         PyCFunction_NewEx(&stream_flush, stream, NULL));
}

static PyObject *publish(PyObject *module, PyObject *args)
{
    struct runtime *runtime = runtime_of(module);
    const char *type;
    PyObject *content;
    PyObject *metadata;
    PyObject *buffers;
    if (runtime == NULL ||
        !PyArg_ParseTuple(args, "sSSO!", &type, &content, &metadata, &PyTuple_Type, &buffers))
        return NULL;

    size_t count = (size_t)PyTuple_Size(buffers);
    AUTO(freep) struct span *spans = memory_check(calloc(count + 1, sizeof *spans));
    for (size_t i = 0; i < count; i++)
        spans[i] = py_bytes_span(PyTuple_GetItem(buffers, (Py_ssize_t)i));
    if (PyErr_Occurred())
        return NULL;

    runtime_publish(runtime, type,
                    (struct message){.metadata = py_bytes_span(metadata),
                                     .content = py_bytes_span(content),
                                     .buffers = {spans, count}});
    return Py_NewRef(Py_None);
}

static PyObject *parent_header(PyObject *module, PyObject *unused)
{
    struct runtime *runtime = runtime_of(module);
    if (runtime == NULL)
        return NULL;
    AUTO(buffer_free) struct buffer header = {0};
    runtime_parent_header(runtime, &header);
    return py_bytes((struct span){header.data, header.size});
}

static PyObject *request_input(PyObject *module, PyObject *args)
{
    struct runtime *runtime = runtime_of(module);
    PyObject *text;
    int password;
    if (runtime == NULL || !PyArg_ParseTuple(args, "Up", &text, &password))
        return NULL;
    Py_ssize_t size;
    const char *prompt = PyUnicode_AsUTF8AndSize(text, &size);
    if (prompt == NULL)
        return NULL;

    runtime_request_input(runtime, (struct span){prompt, (size_t)size}, password);
    AUTO(buffer_free) struct buffer line = {0};
    bool answered = false;
    while (!answered) {
        if (PyErr_CheckSignals() < 0)
            return NULL;
        PyThreadState *thread = PyEval_SaveThread();
        answered = runtime_await_input(runtime, &line);
        PyEval_RestoreThread(thread);
    }
    return PyUnicode_DecodeUTF8(buffer_text(&line), (Py_ssize_t)line.size, "replace");
}

static PyObject *was_interrupted(PyObject *module, PyObject *unused)
{
    struct runtime *runtime = runtime_of(module);
    if (runtime == NULL)
        return NULL;
    return PyBool_FromLong(runtime_was_interrupted(runtime));
}

static PyObject *flush_before_exit(PyObject *module, PyObject *unused)
{
    runtime_flush_before_exit();
    return Py_NewRef(Py_None);
}

static PyObject *release_memory_reserve(PyObject *module, PyObject *args)
{
    memory_reserve_release();
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"prepare", prepare, METH_O, NULL},
    {"serve", serve, METH_O, NULL},
    {"fork", fork_kernel, METH_VARARGS, NULL},
    {"fork_into_sandbox", native_fork_into_sandbox, METH_VARARGS, NULL},
    {"stream_methods", stream_methods, METH_VARARGS, NULL},
    {"write_bytes", write_bytes, METH_VARARGS, NULL},
    {"flush", flush, METH_NOARGS, NULL},
    {"publish", publish, METH_VARARGS, NULL},
    {"parent_header", parent_header, METH_NOARGS, NULL},
    {"encode", native_encode, METH_VARARGS, NULL},
    {"encode_dates", native_encode_dates, METH_VARARGS, NULL},
    {"pretty", native_pretty, METH_VARARGS, NULL},
    {"read_environ", native_read_environ, METH_NOARGS, NULL},
    {"replace_environ", native_replace_environ, METH_O, NULL},
    {"request_input", request_input, METH_VARARGS, NULL},
    {"was_interrupted", was_interrupted, METH_NOARGS, NULL},
    {"flush_before_exit", flush_before_exit, METH_NOARGS, NULL},
    {"release_memory_reserve", release_memory_reserve, METH_NOARGS, NULL},
    {0},
};

/* The runtime and the Kernel object are never freed, because daemon threads may print at exit. */
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "cellrun_kernel._native",
    .m_size = sizeof(struct runtime *),
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModule_Create(&definition);
}
