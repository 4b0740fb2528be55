#include "kernels/python/dates.h"

#include "kernels/python/engine.h"
#include "protocol/emit.h"

#include <stdint.h>
#include <time.h>

enum {
    NS_PER_SECOND = 1000000000,
};

/* The tick count by which numpy marks a missing date (NaT). */
static const int64_t not_a_time = INT64_MIN;

/* Appends the last `width` digits of a number that is not negative, padded with zeros. */
static void add_padded(struct buffer *text, int64_t number, size_t width)
{
    char *digits = buffer_reserve(text, width);
    for (size_t i = width; i > 0; i--) {
        digits[i - 1] = (char)('0' + number % 10);
        number /= 10;
    }
    text->size += width;
}

static void add_field(struct buffer *text, char separator, int64_t number, size_t width)
{
    buffer_add(text, &separator, 1);
    add_padded(text, number, width);
}

/* Appends a UTC offset as +HH:MM, or as +HH:MM:SS if it is not a whole number of minutes. */
static void add_utc_offset(struct buffer *text, int64_t seconds)
{
    int64_t magnitude = llabs(seconds);
    add_field(text, seconds < 0 ? '-' : '+', magnitude / 3600, 2);
    add_field(text, ':', magnitude / 60 % 60, 2);
    if (magnitude % 60 != 0)
        add_field(text, ':', magnitude % 60, 2);
}

/*
 * Appends the time that lies `ticks` after 1970 as pandas's isoformat() writes it: with no fraction
 * of a second, or with six or nine digits of one. Returns false if the year does not fit an int.
 */
static bool add_time(struct buffer *text, int64_t ticks, int64_t ticks_per_second)
{
    time_t seconds = ticks / ticks_per_second;
    int64_t fraction = ticks % ticks_per_second;
    if (fraction < 0) {
        seconds--;
        fraction += ticks_per_second;
    }
    struct tm time;
    if (gmtime_r(&seconds, &time) == NULL)
        return false;

    long long year = time.tm_year + 1900LL;
    if (year >= 0 && year <= 9999)
        add_padded(text, year, 4);
    else
        buffer_printf(text, "%04lld", year);
    add_field(text, '-', time.tm_mon + 1, 2);
    add_field(text, '-', time.tm_mday, 2);
    add_field(text, 'T', time.tm_hour, 2);
    add_field(text, ':', time.tm_min, 2);
    add_field(text, ':', time.tm_sec, 2);

    int64_t ns = fraction * (NS_PER_SECOND / ticks_per_second);
    if (ns % 1000 != 0)
        add_field(text, '.', ns, 9);
    else if (ns != 0)
        add_field(text, '.', ns / 1000, 6);
    return true;
}

/* Returns an element of an int64 array whose bytes may not be aligned. */
static int64_t int64_at(struct span array, size_t index)
{
    int64_t item;
    memcpy(&item, array.data + index * sizeof item, sizeof item);
    return item;
}

PyObject *native_encode_dates(PyObject *module, PyObject *args)
{
    PyObject *local_bytes;
    PyObject *utc_bytes;
    long long ticks_per_second;
    if (!PyArg_ParseTuple(args, "SSL", &local_bytes, &utc_bytes, &ticks_per_second))
        return NULL;
    struct span local = py_bytes_span(local_bytes);
    struct span utc = py_bytes_span(utc_bytes);
    bool has_offsets = utc.size != 0;
    if (ticks_per_second < 1 || ticks_per_second > NS_PER_SECOND ||
        (has_offsets && utc.size != local.size))
        return PyErr_Format(PyExc_ValueError, "the unit or the sizes are wrong");

    AUTO(buffer_free) struct buffer out = {0};
    AUTO(buffer_free) struct buffer text = {0};
    emit_begin_array(&out);
    for (size_t i = 0; i < local.size / sizeof(int64_t); i++) {
        emit_item(&out);
        int64_t ticks = int64_at(local, i);
        if (ticks == not_a_time) {
            emit_null(&out);
            continue;
        }
        text.size = 0;
        if (!add_time(&text, ticks, ticks_per_second))
            return PyErr_Format(PyExc_OverflowError, "a year is out of range");
        if (has_offsets)
            add_utc_offset(&text, (ticks - int64_at(utc, i)) / ticks_per_second);
        emit_string(&out, buffer_span(&text));
    }
    emit_end_array(&out);
    return py_bytes(buffer_span(&out));
}
