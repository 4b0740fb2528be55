#include "kernels/python/encode.h"

#include "kernels/python/digits.h"
#include "kernels/python/engine.h"
#include "protocol/emit.h"

#include <math.h>

/* Nesting is limited because clients' parsers are recursive. The limit also stops a cycle. */
enum {
    MAX_DEPTH = 400
};

struct encoder {
    struct buffer out;
    PyObject *convert; /* borrowed; returns a replacement for a value that has no JSON type */
    size_t limit_bytes;
    int depth;
};

/* Every add_* function appends JSON to encoder->out, or returns false with an exception set. */
static bool add_value(struct encoder *encoder, PyObject *value);

/*
 * Appends a str that already holds JSON, and releases the reference to it. `json` may be NULL, from
 * a call that failed.
 */
static bool add_encoded(struct encoder *encoder, PyObject *json)
{
    AUTO(py_releasep) PyObject *owned = json;
    if (owned == NULL)
        return false;
    Py_ssize_t size;
    const char *utf8 = PyUnicode_AsUTF8AndSize(owned, &size);
    if (utf8 == NULL)
        return false;
    buffer_add(&encoder->out, utf8, (size_t)size);
    return true;
}

static bool add_string(struct encoder *encoder, PyObject *string)
{
    Py_ssize_t size;
    const char *utf8 = PyUnicode_AsUTF8AndSize(string, &size);
    if (utf8 != NULL) {
        emit_string(&encoder->out, (struct span){utf8, (size_t)size});
        return true;
    }

    /* The string has a lone surrogate. UTF-8 cannot hold one, but a JSON escape can. */
    PyErr_Clear();
    AUTO(py_releasep) PyObject *json_module = PyImport_ImportModule("json");
    if (json_module == NULL)
        return false;
    return add_encoded(encoder, PyObject_CallMethod(json_module, "dumps", "O", string));
}

static bool add_integer(struct encoder *encoder, PyObject *integer)
{
    int overflow;
    long long small = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (overflow != 0)
        return add_encoded(encoder, PyNumber_ToBase(integer, 10));
    digits_add_integer(&encoder->out, small);
    return true;
}

static bool add_float(struct encoder *encoder, double value)
{
    if (!isfinite(value)) {
        emit_null(&encoder->out);
        return true;
    }
    if (digits_add_double(&encoder->out, value))
        return true;

    char *repr = PyOS_double_to_string(value, 'r', 0, Py_DTSF_ADD_DOT_0, NULL);
    if (repr == NULL)
        return false;
    buffer_add_text(&encoder->out, repr);
    PyMem_Free(repr);
    return true;
}

/*
 * Appends a list or a tuple. `convert` runs Python code that may change the list, so the loop holds
 * a reference to the current item and reads the size again on every turn.
 */
static bool add_array(struct encoder *encoder, PyObject *sequence)
{
    bool is_list = PyList_Check(sequence);
    emit_begin_array(&encoder->out);
    for (Py_ssize_t i = 0; i < Py_SIZE(sequence); i++) {
        PyObject *borrowed = is_list ? PyList_GetItem(sequence, i) : PyTuple_GetItem(sequence, i);
        AUTO(py_releasep) PyObject *item = Py_NewRef(borrowed);
        emit_item(&encoder->out);
        if (!add_value(encoder, item))
            return false;
    }
    emit_end_array(&encoder->out);
    return true;
}

/*
 * Returns whether the value is an int, a finite float, a string, or a tuple of such values. Two
 * different keys of this kind have the same str() only if one of them is a string.
 */
static bool is_plain_key(PyObject *key, int depth)
{
    if (PyLong_CheckExact(key) || PyUnicode_CheckExact(key))
        return true;
    if (PyFloat_CheckExact(key))
        return isfinite(PyFloat_AsDouble(key));
    if (!PyTuple_CheckExact(key) || depth == MAX_DEPTH)
        return false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(key); i++)
        if (!is_plain_key(PyTuple_GetItem(key, i), depth + 1))
            return false;
    return true;
}

/* Returns whether the str() of a key that is not a string fails, or is itself a key of the dict. */
static bool has_colliding_keys(PyObject *dict)
{
    Py_ssize_t position = 0;
    PyObject *key;
    while (PyDict_Next(dict, &position, &key, NULL)) {
        if (PyUnicode_Check(key))
            continue;
        AUTO(py_releasep) PyObject *text = PyObject_Str(key);
        if (text == NULL || PyDict_Contains(dict, text) != 0)
            return true;
    }
    return false;
}

/* Returns whether add_object can write the dict's keys. May return false with an exception set. */
static bool has_plain_keys(PyObject *dict)
{
    Py_ssize_t string_count = 0;
    Py_ssize_t position = 0;
    PyObject *key;
    while (PyDict_Next(dict, &position, &key, NULL)) {
        if (PyUnicode_Check(key))
            string_count++;
        else if (!is_plain_key(key, 0))
            return false;
    }
    if (string_count == 0 || string_count == PyDict_Size(dict))
        return true;
    return !has_colliding_keys(dict);
}

/* Appends a key's str() as a JSON string. */
static bool add_key(struct encoder *encoder, PyObject *key)
{
    if (PyUnicode_Check(key))
        return add_string(encoder, key);
    if (PyLong_CheckExact(key) || PyFloat_CheckExact(key)) {
        buffer_add_text(&encoder->out, "\"");
        bool is_added = add_value(encoder, key);
        buffer_add_text(&encoder->out, "\"");
        return is_added;
    }
    AUTO(py_releasep) PyObject *text = PyObject_Str(key);
    if (text == NULL)
        return false;
    return add_string(encoder, text);
}

/*
 * Appends a dict that has passed has_plain_keys. `convert` runs Python code that may change the
 * dict, so the loop holds references to the current key and value.
 */
static bool add_object(struct encoder *encoder, PyObject *dict)
{
    emit_begin_object(&encoder->out);
    Py_ssize_t position = 0;
    PyObject *borrowed_key;
    PyObject *borrowed;
    for (bool is_first = true; PyDict_Next(dict, &position, &borrowed_key, &borrowed);
         is_first = false) {
        AUTO(py_releasep) PyObject *key = Py_NewRef(borrowed_key);
        AUTO(py_releasep) PyObject *value = Py_NewRef(borrowed);

        /* emit_key takes a C string, but this key may hold a NUL or a lone surrogate. */
        if (!is_first)
            buffer_add_text(&encoder->out, ",");
        if (!add_key(encoder, key))
            return false;
        buffer_add_text(&encoder->out, ":");

        if (!add_value(encoder, value))
            return false;
    }
    emit_end_object(&encoder->out);
    return true;
}

/* Appends an array or an object, or else the replacement that `convert` returns for the value. */
static bool add_container_or_converted(struct encoder *encoder, PyObject *value)
{
    if (PyList_Check(value) || PyTuple_Check(value))
        return add_array(encoder, value);
    if (PyDict_CheckExact(value) && has_plain_keys(value))
        return add_object(encoder, value);
    if (PyErr_Occurred())
        return false;

    AUTO(py_releasep)
    PyObject *converted = PyObject_CallFunctionObjArgs(encoder->convert, value, NULL);
    if (converted == NULL)
        return false;
    return add_value(encoder, converted);
}

static bool add_by_type(struct encoder *encoder, PyObject *value)
{
    if (value == Py_None) {
        emit_null(&encoder->out);
        return true;
    }
    if (PyBool_Check(value)) {
        emit_bool(&encoder->out, value == Py_True);
        return true;
    }
    if (PyLong_Check(value))
        return add_integer(encoder, value);
    if (PyUnicode_Check(value))
        return add_string(encoder, value);
    if (PyFloat_Check(value))
        return add_float(encoder, PyFloat_AsDouble(value));

    if (encoder->depth == MAX_DEPTH) {
        PyErr_SetString(PyExc_RecursionError, "it contains itself, or is nested too deeply");
        return false;
    }
    encoder->depth++;
    bool is_added = add_container_or_converted(encoder, value);
    encoder->depth--;
    return is_added;
}

/* Appends any value, and then fails if the output has grown past its limit. */
static bool add_value(struct encoder *encoder, PyObject *value)
{
    if (!add_by_type(encoder, value))
        return false;
    if (encoder->out.size > encoder->limit_bytes) {
        PyErr_SetString(PyExc_BufferError, "the JSON is over its limit");
        return false;
    }
    return true;
}

PyObject *native_encode(PyObject *module, PyObject *args)
{
    PyObject *value;
    struct encoder encoder = {0};
    Py_ssize_t limit = PY_SSIZE_T_MAX;
    if (!PyArg_ParseTuple(args, "OO|n", &value, &encoder.convert, &limit))
        return NULL;
    encoder.limit_bytes = limit > 0 ? (size_t)limit : 0;

    PyObject *json = NULL;
    if (add_value(&encoder, value))
        json = py_bytes(buffer_span(&encoder.out));
    buffer_free(&encoder.out);
    return json;
}
