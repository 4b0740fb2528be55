/*
 * Encodes Python values as JSON. The Python package calls this as _native.encode for the messages
 * that it sends, and for the `json`, `data` and `chart` fields of results. Unlike Python's json
 * module, it writes null for NaN and infinities, and gives up as soon as the output is too large.
 */
#pragma once

#include <Python.h>

/*
 * Implements _native.encode(value, convert, limit), which _native.pyi describes. Returns a new
 * bytes object, or NULL with an exception set.
 */
PyObject *native_encode(PyObject *module, PyObject *args);
