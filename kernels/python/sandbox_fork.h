/* Forks this process into a sandbox, for cellrun_kernel/shared_fork_server.py. */
#pragma once

#include <Python.h>

/* _native.fork_into_sandbox, which cellrun_kernel/_native.pyi describes. */
PyObject *native_fork_into_sandbox(PyObject *module, PyObject *args);
