/* The Python engine: passes the runtime's calls on to a cellrun_kernel.kernel.Kernel. */
#pragma once

#include <Python.h>

#include "kernels/runtime/engine.h"

/* Its `self` is that object. The runtime must be serving with the GIL released. */
extern const struct engine python_engine;

static inline void py_releasep(PyObject **object)
{
    Py_XDECREF(*object);
}

/* Borrows the contents of a bytes object. */
static inline struct span py_bytes_span(PyObject *bytes)
{
    return (struct span){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
}

/*
 * A new bytes object, or None for an absent span. Formats with # are no substitute: built with the
 * headers of 3.13 or later, they fail in older Pythons. Nor is Py_RETURN_NONE safe across versions.
 */
static inline PyObject *py_bytes(struct span span)
{
    return span.data != NULL ? PyBytes_FromStringAndSize(span.data, (Py_ssize_t)span.size)
                             : Py_NewRef(Py_None);
}
