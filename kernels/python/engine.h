/*
 * The Python engine, which connects the C runtime (kernels/runtime) to the Python package. Each of
 * its callbacks calls one method of a cellrun_kernel.kernel.Kernel object. module.c hands the
 * engine to the runtime. This header also has the CPython helpers that the extension's files share.
 */
#pragma once

#include <Python.h>

#include "kernels/runtime/engine.h"

/*
 * The `self` argument of every callback is the Kernel object. The callbacks that run Python code
 * take the GIL themselves, so the caller of runtime_serve must release the GIL first.
 */
extern const struct engine python_engine;

/* Releases a reference that may be NULL. For use as AUTO(py_releasep). */
static inline void py_releasep(PyObject **object)
{
    Py_XDECREF(*object);
}

/* Returns the contents of a bytes object. The span is valid for as long as the object lives. */
static inline struct span py_bytes_span(PyObject *bytes)
{
    return (struct span){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
}

/*
 * Returns a new reference to a bytes object that holds a copy of the span, or to None if span.data
 * is NULL. Returns NULL with an exception set if memory runs out.
 *
 * One build of this extension must load in every Python from 3.10 on. So use this function instead
 * of the "y#" format, which fails in older Pythons if compiled with the headers of 3.13 or later.
 * Avoid Py_RETURN_NONE too, which is not safe across versions either.
 */
static inline PyObject *py_bytes(struct span span)
{
    if (span.data == NULL)
        return Py_NewRef(Py_None);
    return PyBytes_FromStringAndSize(span.data, (Py_ssize_t)span.size);
}
