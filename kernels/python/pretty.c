#include "kernels/python/pretty.h"

#include "kernels/python/digits.h"
#include "kernels/python/engine.h"

enum {
    MAX_DEPTH = 100
};

enum outcome {
    WRITTEN,
    TOO_WIDE, /* an attempt to write a collection on one line has passed the line's end */
    STOPPED,  /* an exception is set, or else the value must be left to IPython */
};

struct printer {
    struct buffer out;
    PyObject *sort;     /* borrowed; returns the items of a set as a sorted list */
    PyObject *describe; /* borrowed; is called for a value whose type is not handled here */
    Py_ssize_t width;
    /* The column is out.size - line_start, so line_start moves on past a multi-byte character. */
    size_t line_start;
    Py_ssize_t indent;
    bool is_one_line; /* true during an attempt to write a collection on one line */
    int depth;
    PyObject *parents[MAX_DEPTH]; /* borrowed; the collections that are being written */
};

struct collection {
    const char *open;
    const char *close;
    PyObject *items; /* borrowed; a list, a tuple or a dict */
};

/* In every add_* function, `after` is the width of the text that must follow on the same line. */
static enum outcome add_value(struct printer *printer, PyObject *value, Py_ssize_t after);

static Py_ssize_t column(const struct printer *printer)
{
    return (Py_ssize_t)(printer->out.size - printer->line_start);
}

/* Goes back to where an earlier copy of the printer's `out.size` and `line_start` were taken. */
static void rewind_to(struct printer *printer, size_t size, size_t line_start)
{
    printer->out.size = size;
    printer->line_start = line_start;
}

/* Appends a str of one line. `text` may be NULL, from a call that failed. */
static enum outcome add_text(struct printer *printer, PyObject *text)
{
    if (text == NULL)
        return STOPPED;
    Py_ssize_t size;
    const char *utf8 = PyUnicode_AsUTF8AndSize(text, &size);
    if (utf8 == NULL)
        return STOPPED;
    buffer_add(&printer->out, utf8, (size_t)size);
    printer->line_start += (size_t)(size - PyUnicode_GetLength(text));
    return WRITTEN;
}

static bool is_scalar(PyObject *value)
{
    return PyLong_CheckExact(value) || PyUnicode_CheckExact(value) || PyFloat_CheckExact(value) ||
           PyBool_Check(value) || value == Py_None;
}

/* Appends the repr of a str that is ASCII and needs no escape. Returns false for any other str. */
static bool add_simple_string(struct printer *printer, PyObject *string)
{
    Py_ssize_t size;
    const char *utf8 = PyUnicode_AsUTF8AndSize(string, &size);
    if (utf8 == NULL) {
        PyErr_Clear(); /* the string has a lone surrogate */
        return false;
    }
    unsigned char needs_escape = 0;
    for (Py_ssize_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)utf8[i];
        needs_escape |= (byte < ' ') | (byte > '~') | (byte == '\'') | (byte == '\\');
    }
    if (needs_escape != 0)
        return false;
    buffer_add_text(&printer->out, "'");
    buffer_add(&printer->out, utf8, (size_t)size);
    buffer_add_text(&printer->out, "'");
    return true;
}

static enum outcome add_scalar(struct printer *printer, PyObject *value)
{
    if (PyLong_CheckExact(value)) {
        int overflow;
        long long small = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (overflow == 0) {
            digits_add_integer(&printer->out, small);
            return WRITTEN;
        }
    }
    if (PyFloat_CheckExact(value) && digits_add_double(&printer->out, PyFloat_AsDouble(value)))
        return WRITTEN;
    if (PyUnicode_CheckExact(value)) {
        if (printer->is_one_line && column(printer) + PyUnicode_GetLength(value) > printer->width)
            return TOO_WIDE;
        if (add_simple_string(printer, value))
            return WRITTEN;
    }

    AUTO(py_releasep) PyObject *text = PyObject_Repr(value);
    return add_text(printer, text);
}

/* Appends the comma between two items, and then a space or a new line. */
static void add_separator(struct printer *printer)
{
    if (printer->is_one_line) {
        buffer_add_text(&printer->out, ", ");
        return;
    }
    buffer_add_text(&printer->out, ",\n");
    printer->line_start = printer->out.size;
    memset(buffer_reserve(&printer->out, (size_t)printer->indent), ' ', (size_t)printer->indent);
    printer->out.size += (size_t)printer->indent;
}

static enum outcome add_pair(struct printer *printer, PyObject *key, PyObject *value,
                             Py_ssize_t after_key, Py_ssize_t after)
{
    enum outcome outcome = add_value(printer, key, after_key);
    if (outcome != WRITTEN)
        return outcome;
    buffer_add_text(&printer->out, ": ");
    return add_value(printer, value, after);
}

/*
 * Returns whether the text from `start` on has a first line that ends within the width, and a
 * second line that starts an item of a collection one level further in.
 */
static bool breaks_in_time(struct printer *printer, size_t start, Py_ssize_t start_column)
{
    const char *text = buffer_text(&printer->out) + start;
    const char *end = strchr(text, '\n');
    if (end == NULL)
        return false;
    Py_ssize_t end_column = start_column;
    for (const char *at = text; at < end; at++)
        end_column += (*at & 0xc0) != 0x80;
    return end_column <= printer->width && (Py_ssize_t)strspn(end + 1, " ") == printer->indent + 1;
}

/*
 * Appends a dict's entry whose key is a tuple or a frozenset, so that both sides could be split.
 *
 * IPython splits the key if the value is a scalar. It splits the value if the value's first comma
 * is within the width. Any other entry that needs splitting gets an irregular layout, and is left
 * to IPython.
 */
static enum outcome add_compound_entry(struct printer *printer, PyObject *key, PyObject *value,
                                       Py_ssize_t after)
{
    size_t size = printer->out.size;
    size_t line_start = printer->line_start;
    Py_ssize_t start_column = column(printer);
    printer->is_one_line = true;
    enum outcome outcome = add_pair(printer, key, value, 0, after);
    printer->is_one_line = false;
    if (outcome == STOPPED || (outcome == WRITTEN && column(printer) + after <= printer->width))
        return outcome;
    rewind_to(printer, size, line_start);

    if (is_scalar(value)) {
        AUTO(py_releasep) PyObject *text = PyObject_Repr(value);
        if (text == NULL)
            return STOPPED;
        Py_ssize_t after_key = (Py_ssize_t)strlen(": ") + PyUnicode_GetLength(text) + after;
        return add_pair(printer, key, value, after_key, after);
    }
    if (!PyList_CheckExact(value) && !PyTuple_CheckExact(value) && !PyDict_CheckExact(value) &&
        !PyAnySet_CheckExact(value))
        return STOPPED;

    printer->is_one_line = true;
    outcome = add_value(printer, key, 0);
    printer->is_one_line = false;
    buffer_add_text(&printer->out, ": ");
    if (outcome != WRITTEN || add_value(printer, value, after) != WRITTEN)
        return STOPPED;
    return breaks_in_time(printer, size, start_column) ? WRITTEN : STOPPED;
}

/* Python code may run and change the dict meanwhile, so the loop holds its own references. */
static enum outcome add_entries(struct printer *printer, PyObject *dict, Py_ssize_t after_last)
{
    Py_ssize_t position = 0;
    PyObject *borrowed_key;
    PyObject *borrowed_value;
    for (Py_ssize_t i = 0; PyDict_Next(dict, &position, &borrowed_key, &borrowed_value); i++) {
        AUTO(py_releasep) PyObject *key = Py_NewRef(borrowed_key);
        AUTO(py_releasep) PyObject *value = Py_NewRef(borrowed_value);
        if (i > 0)
            add_separator(printer);
        Py_ssize_t after = i == PyDict_Size(dict) - 1 ? after_last : 1;
        bool is_compound = PyTuple_CheckExact(key) || PyFrozenSet_CheckExact(key);
        enum outcome outcome = is_compound && !printer->is_one_line
                                   ? add_compound_entry(printer, key, value, after)
                                   : add_pair(printer, key, value, 0, after);
        if (outcome != WRITTEN)
            return outcome;
    }
    return WRITTEN;
}

/* Python code may run and change the list meanwhile, so the loop reads its size on every turn. */
static enum outcome add_items(struct printer *printer, PyObject *items, Py_ssize_t after_last)
{
    bool is_list = PyList_Check(items);
    for (Py_ssize_t i = 0; i < Py_SIZE(items); i++) {
        PyObject *borrowed = is_list ? PyList_GetItem(items, i) : PyTuple_GetItem(items, i);
        AUTO(py_releasep) PyObject *item = Py_NewRef(borrowed);
        if (i > 0)
            add_separator(printer);
        enum outcome outcome = add_value(printer, item, i == Py_SIZE(items) - 1 ? after_last : 1);
        if (outcome != WRITTEN)
            return outcome;
    }
    return WRITTEN;
}

static enum outcome add_bracketed(struct printer *printer, struct collection collection,
                                  Py_ssize_t after)
{
    Py_ssize_t step = (Py_ssize_t)strlen(collection.open);
    Py_ssize_t after_last = (Py_ssize_t)strlen(collection.close) + after;
    buffer_add_text(&printer->out, collection.open);
    printer->indent += step;
    enum outcome outcome = PyDict_Check(collection.items)
                               ? add_entries(printer, collection.items, after_last)
                               : add_items(printer, collection.items, after_last);
    printer->indent -= step;
    buffer_add_text(&printer->out, collection.close);
    return outcome;
}

/* Appends a collection on one line if it fits, or else with a line for each item. */
static enum outcome add_collection(struct printer *printer, struct collection collection,
                                   Py_ssize_t after)
{
    if (printer->is_one_line)
        return add_bracketed(printer, collection, after);

    size_t size = printer->out.size;
    size_t line_start = printer->line_start;
    printer->is_one_line = true;
    enum outcome outcome = add_bracketed(printer, collection, after);
    printer->is_one_line = false;
    if (outcome == STOPPED || (outcome == WRITTEN && column(printer) + after <= printer->width))
        return outcome;
    rewind_to(printer, size, line_start);
    return add_bracketed(printer, collection, after);
}

static enum outcome add_set(struct printer *printer, PyObject *set, Py_ssize_t after)
{
    bool is_frozen = PyFrozenSet_CheckExact(set);
    if (PySet_Size(set) == 0) {
        buffer_add_text(&printer->out, is_frozen ? "frozenset()" : "set()");
        return WRITTEN;
    }
    /* Do not sort a large set only to find that it does not fit. */
    if (printer->is_one_line && PySet_Size(set) > printer->width)
        return TOO_WIDE;

    AUTO(py_releasep) PyObject *items = PyObject_CallFunctionObjArgs(printer->sort, set, NULL);
    if (items == NULL || !PyList_Check(items))
        return STOPPED;
    if (is_frozen)
        return add_collection(printer, (struct collection){"frozenset({", "})", items}, after);
    return add_collection(printer, (struct collection){"{", "}", items}, after);
}

/* Appends a value of any other type, as the text or the call that `describe` returns for it. */
static enum outcome add_described(struct printer *printer, PyObject *value, Py_ssize_t after)
{
    AUTO(py_releasep) PyObject *form = PyObject_CallFunctionObjArgs(printer->describe, value, NULL);
    if (form == NULL || form == Py_None)
        return STOPPED;
    if (PyUnicode_Check(form))
        return add_text(printer, form);

    struct collection call = {.close = ")"};
    if (!PyArg_ParseTuple(form, "sO!", &call.open, &PyTuple_Type, &call.items))
        return STOPPED;
    return add_collection(printer, call, after);
}

static enum outcome add_by_type(struct printer *printer, PyObject *value, Py_ssize_t after)
{
    if (PyList_CheckExact(value))
        return add_collection(printer, (struct collection){"[", "]", value}, after);
    if (PyDict_CheckExact(value))
        return add_collection(printer, (struct collection){"{", "}", value}, after);
    if (PyTuple_CheckExact(value)) {
        const char *close = PyTuple_Size(value) == 1 ? ",)" : ")";
        return add_collection(printer, (struct collection){"(", close, value}, after);
    }
    if (PyAnySet_CheckExact(value))
        return add_set(printer, value, after);
    return add_described(printer, value, after);
}

static enum outcome add_value(struct printer *printer, PyObject *value, Py_ssize_t after)
{
    if (printer->is_one_line && column(printer) > printer->width)
        return TOO_WIDE;
    if (is_scalar(value))
        return add_scalar(printer, value);

    if (printer->depth == MAX_DEPTH || PyErr_CheckSignals() < 0)
        return STOPPED;
    for (int i = 0; i < printer->depth; i++)
        if (printer->parents[i] == value)
            return STOPPED;
    printer->parents[printer->depth++] = value;
    enum outcome outcome = add_by_type(printer, value, after);
    printer->depth--;
    return outcome;
}

PyObject *native_pretty(PyObject *module, PyObject *args)
{
    PyObject *value;
    struct printer printer = {0};
    if (!PyArg_ParseTuple(args, "OnOO", &value, &printer.width, &printer.sort, &printer.describe))
        return NULL;

    PyObject *text = NULL;
    if (add_value(&printer, value, 0) == WRITTEN)
        text = PyUnicode_FromStringAndSize(buffer_text(&printer.out), (Py_ssize_t)printer.out.size);
    else if (!PyErr_Occurred())
        text = Py_NewRef(Py_None);
    buffer_free(&printer.out);
    return text;
}
