#include "kernels/python/dates.h"

#include "kernels/python/engine.h"

#include <stdint.h>
#include <time.h>

enum {
    NS_PER_SECOND = 1000000000,
};

static const int64_t not_a_time = INT64_MIN;

/* Appends the mark, and the number's last `width` digits. */
static void add_field(struct buffer *out, char mark, int64_t number, size_t width)
{
    char *at = buffer_reserve(out, 1 + width);
    at[0] = mark;
    for (size_t i = width; i > 0; i--, number /= 10)
        at[i] = (char)('0' + number % 10);
    out->size += 1 + width;
}

static void add_offset(struct buffer *out, int64_t seconds)
{
    int64_t size = llabs(seconds);
    add_field(out, seconds < 0 ? '-' : '+', size / 3600, 2);
    add_field(out, ':', size / 60 % 60, 2);
    if (size % 60 != 0)
        add_field(out, ':', size % 60, 2);
}

/* As isoformat() has it: no fraction, or six digits of one, or nine. Without the closing quote. */
static bool add_time(struct buffer *out, int64_t ticks, int64_t per_second)
{
    int64_t fraction = ticks % per_second;
    time_t seconds = ticks / per_second - (fraction < 0);
    int64_t ns = (fraction < 0 ? fraction + per_second : fraction) * (NS_PER_SECOND / per_second);
    struct tm time;
    if (gmtime_r(&seconds, &time) == NULL)
        return false;

    long long year = time.tm_year + 1900LL;
    if (year >= 0 && year <= 9999)
        add_field(out, '"', year, 4);
    else
        buffer_printf(out, "\"%04lld", year);
    add_field(out, '-', time.tm_mon + 1, 2);
    add_field(out, '-', time.tm_mday, 2);
    add_field(out, 'T', time.tm_hour, 2);
    add_field(out, ':', time.tm_min, 2);
    add_field(out, ':', time.tm_sec, 2);
    if (ns % 1000 != 0)
        add_field(out, '.', ns, 9);
    else if (ns != 0)
        add_field(out, '.', ns / 1000, 6);
    return true;
}

static int64_t item_of(struct span array, size_t index)
{
    int64_t item;
    memcpy(&item, array.data + index * sizeof item, sizeof item);
    return item;
}

PyObject *encode_dates(PyObject *module, PyObject *args)
{
    PyObject *local_bytes;
    PyObject *utc_bytes;
    long long per_second;
    if (!PyArg_ParseTuple(args, "SSL", &local_bytes, &utc_bytes, &per_second))
        return NULL;
    struct span local = py_bytes_span(local_bytes);
    struct span utc = py_bytes_span(utc_bytes);
    if (per_second < 1 || per_second > NS_PER_SECOND || (utc.size != 0 && utc.size != local.size))
        return PyErr_Format(PyExc_ValueError, "the unit or the sizes are wrong");

    AUTO(buffer_free) struct buffer out = {0};
    buffer_add_text(&out, "[");
    for (size_t i = 0; i < local.size / sizeof(int64_t); i++) {
        int64_t ticks = item_of(local, i);
        if (i > 0)
            buffer_add_text(&out, ",");
        if (ticks == not_a_time) {
            buffer_add_text(&out, "null");
            continue;
        }
        if (!add_time(&out, ticks, per_second))
            return PyErr_Format(PyExc_OverflowError, "a year is out of range");
        if (utc.size != 0)
            add_offset(&out, (ticks - item_of(utc, i)) / per_second);
        buffer_add_text(&out, "\"");
    }
    buffer_add_text(&out, "]");
    return py_bytes(buffer_span(&out));
}
