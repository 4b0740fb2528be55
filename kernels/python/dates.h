/*
 * Encodes numpy datetime64 arrays as JSON arrays of ISO 8601 strings. The Python package calls this
 * as _native.encode_dates for the date columns of a data frame, which numpy's own formatting would
 * make markedly slower to return.
 */
#pragma once

#include <Python.h>

/*
 * Implements _native.encode_dates(local, utc, ticks_per_second), which _native.pyi describes.
 * Returns a new bytes object, or NULL with an exception set.
 */
PyObject *native_encode_dates(PyObject *module, PyObject *args);
