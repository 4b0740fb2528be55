/* Arrays of datetime64 as JSON: _native.encode_dates. */
#pragma once

#include <Python.h>

PyObject *encode_dates(PyObject *module, PyObject *args);
