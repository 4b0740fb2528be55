#include "kernels/python/encode.h"

#include "kernels/python/digits.h"
#include "kernels/python/engine.h"
#include "protocol/emit.h"

#include <math.h>

/* Clients' parsers recurse too. A cycle also ends here. */
enum {
    MAX_DEPTH = 400
};

struct encoder {
    struct buffer out;
    PyObject *convert;
    size_t limit;
    int depth;
};

/* Each returns false with an exception set. */
static bool add_value(struct encoder *encoder, PyObject *value);

/* Takes `text`, which is JSON already. */
static bool add_verbatim(struct encoder *encoder, PyObject *text)
{
    AUTO(py_releasep) PyObject *owned = text;
    Py_ssize_t size;
    const char *utf8 = text != NULL ? PyUnicode_AsUTF8AndSize(text, &size) : NULL;
    if (utf8 != NULL)
        buffer_add(&encoder->out, utf8, (size_t)size);
    return utf8 != NULL;
}

static bool add_string(struct encoder *encoder, PyObject *string)
{
    Py_ssize_t size;
    const char *utf8 = PyUnicode_AsUTF8AndSize(string, &size);
    if (utf8 != NULL) {
        emit_string(&encoder->out, (struct span){utf8, (size_t)size});
        return true;
    }
    PyErr_Clear(); /* a lone surrogate, which JSON can spell though UTF-8 cannot */
    AUTO(py_releasep) PyObject *json = PyImport_ImportModule("json");
    return json != NULL && add_verbatim(encoder, PyObject_CallMethod(json, "dumps", "O", string));
}

static bool add_integer(struct encoder *encoder, PyObject *integer)
{
    int overflow;
    long long small = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (overflow != 0)
        return add_verbatim(encoder, PyNumber_ToBase(integer, 10));
    digits_of_integer(&encoder->out, small);
    return true;
}

static bool add_float(struct encoder *encoder, double value)
{
    if (!isfinite(value)) {
        buffer_add_text(&encoder->out, "null");
        return true;
    }
    if (digits_of_double(&encoder->out, value))
        return true;
    AUTO(py_releasep) PyObject *plain = PyFloat_FromDouble(value);
    return plain != NULL && add_verbatim(encoder, PyObject_Repr(plain));
}

/* `convert` may change any container, so these loops hold their items and trust no size. */

static bool add_array(struct encoder *encoder, PyObject *sequence)
{
    bool is_list = PyList_Check(sequence);
    buffer_add_text(&encoder->out, "[");
    for (Py_ssize_t i = 0; i < (is_list ? PyList_Size(sequence) : PyTuple_Size(sequence)); i++) {
        AUTO(py_releasep)
        PyObject *item =
            Py_NewRef(is_list ? PyList_GetItem(sequence, i) : PyTuple_GetItem(sequence, i));
        if (i > 0)
            buffer_add_text(&encoder->out, ",");
        if (!add_value(encoder, item))
            return false;
    }
    buffer_add_text(&encoder->out, "]");
    return true;
}

static bool has_string_keys(PyObject *dict)
{
    PyObject *key;
    for (Py_ssize_t place = 0; PyDict_Next(dict, &place, &key, NULL);)
        if (!PyUnicode_Check(key))
            return false;
    return true;
}

static bool add_object(struct encoder *encoder, PyObject *dict)
{
    const char *separator = "";
    buffer_add_text(&encoder->out, "{");
    PyObject *key;
    PyObject *value;
    for (Py_ssize_t place = 0; PyDict_Next(dict, &place, &key, &value); separator = ",") {
        AUTO(py_releasep) PyObject *held = Py_NewRef(value);
        buffer_add_text(&encoder->out, separator);
        if (!add_string(encoder, key))
            return false;
        buffer_add_text(&encoder->out, ":");
        if (!add_value(encoder, held))
            return false;
    }
    buffer_add_text(&encoder->out, "}");
    return true;
}

static bool add_nested(struct encoder *encoder, PyObject *value)
{
    if (PyList_Check(value) || PyTuple_Check(value))
        return add_array(encoder, value);
    if (PyDict_CheckExact(value) && has_string_keys(value))
        return add_object(encoder, value);

    AUTO(py_releasep)
    PyObject *converted = PyObject_CallFunctionObjArgs(encoder->convert, value, NULL);
    return converted != NULL && add_value(encoder, converted);
}

static bool add_any(struct encoder *encoder, PyObject *value)
{
    if (value == Py_None || PyBool_Check(value)) {
        buffer_add_text(&encoder->out,
                        value == Py_None ? "null" : (value == Py_True ? "true" : "false"));
        return true;
    }
    if (PyUnicode_Check(value))
        return add_string(encoder, value);
    if (PyLong_Check(value))
        return add_integer(encoder, value);
    if (PyFloat_Check(value))
        return add_float(encoder, PyFloat_AsDouble(value));

    if (encoder->depth == MAX_DEPTH) {
        PyErr_SetString(PyExc_RecursionError, "it contains itself, or is nested too deeply");
        return false;
    }
    encoder->depth++;
    bool added = add_nested(encoder, value);
    encoder->depth--;
    return added;
}

static bool add_value(struct encoder *encoder, PyObject *value)
{
    if (!add_any(encoder, value))
        return false;
    if (encoder->out.size > encoder->limit)
        PyErr_SetString(PyExc_BufferError, "the JSON is over its limit");
    return encoder->out.size <= encoder->limit;
}

PyObject *encode(PyObject *module, PyObject *args)
{
    PyObject *value;
    struct encoder encoder = {0};
    Py_ssize_t limit = PY_SSIZE_T_MAX;
    if (!PyArg_ParseTuple(args, "OO|n", &value, &encoder.convert, &limit))
        return NULL;
    encoder.limit = limit > 0 ? (size_t)limit : 0;

    PyObject *json = add_value(&encoder, value)
                         ? PyBytes_FromStringAndSize(encoder.out.data, (Py_ssize_t)encoder.out.size)
                         : NULL;
    buffer_free(&encoder.out);
    return json;
}
