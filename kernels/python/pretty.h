/*
 * Writes the text of a collection, for the `text` of a result. The text is the same as that of
 * IPython's pretty printer, which makes about fifty Python calls for each item.
 *
 * A collection goes on one line if it fits there, together with the brackets and the comma that
 * follow it. Otherwise each of its items starts a line, and the same rule applies to each item.
 */
#pragma once

#include <Python.h>

/*
 * Implements _native.pretty(value, width, sort, describe), which _native.pyi describes. Returns a
 * new reference to a str or to None, or NULL with an exception set.
 */
PyObject *native_pretty(PyObject *module, PyObject *args);
