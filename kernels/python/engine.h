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
