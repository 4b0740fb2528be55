/* Python values as JSON: _native.encode. */
#pragma once

#include <Python.h>

PyObject *encode(PyObject *module, PyObject *args);
