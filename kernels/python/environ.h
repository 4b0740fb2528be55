/*
 * Reads and replaces the C library's whole environment, for cellrun_kernel/environment.py. setenv
 * searches the environment on each call, so it takes quadratic time to set many variables.
 */
#pragma once

#include <Python.h>

/* These implement the functions of _native that have the same names. _native.pyi describes them. */
PyObject *native_read_environ(PyObject *module, PyObject *unused);
PyObject *native_replace_environ(PyObject *module, PyObject *entries);
