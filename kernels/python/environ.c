#include "kernels/python/environ.h"

#include "support/memory.h"

#include <unistd.h>

PyObject *native_read_environ(PyObject *module, PyObject *unused)
{
    PyObject *entries = PyList_New(0);
    for (char **entry = environ; entries != NULL && entry != NULL && *entry != NULL; entry++) {
        PyObject *bytes = PyBytes_FromString(*entry);
        if (bytes == NULL || PyList_Append(entries, bytes) < 0)
            Py_CLEAR(entries);
        Py_XDECREF(bytes);
    }
    return entries;
}

PyObject *native_replace_environ(PyObject *module, PyObject *entries)
{
    /* The C library frees only its own arrays, so the next call frees this call's. */
    static char **own_array;

    Py_ssize_t count = PyList_Size(entries);
    if (count < 0)
        return NULL;
    AUTO(freep) char **array = memory_check(calloc((size_t)count + 1, sizeof *array));
    for (Py_ssize_t i = 0; i < count; i++) {
        /* The reference is never released, since a caller of getenv may keep its result. */
        array[i] = PyBytes_AsString(Py_NewRef(PyList_GetItem(entries, i)));
        if (array[i] == NULL)
            return NULL;
    }
    environ = array;
    array = own_array;
    own_array = environ;
    return Py_NewRef(Py_None);
}
