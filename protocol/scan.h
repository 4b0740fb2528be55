/*
 * The JSON scanner: finds values inside JSON text without copying or converting them. It is used to
 * read Jupyter messages, whose large values are mostly passed on unchanged (see emit_value).
 *
 * The scanner accepts what real kernels send and jansson refuses: invalid UTF-8 in strings, lone
 * surrogates, NUL in keys, integers of any size, NaN and Infinity.
 *
 * A value is a span of JSON text, including its quotes or brackets. Validate text with scan_check
 * first, because the other functions do no checking. They accept only a value that passed
 * scan_check, a part of such a value that the scanner returned, or the empty span {NULL, 0}, which
 * stands for an absent value. Every span that they return points into their input.
 */
#pragma once

#include "support/buffer.h"

/* scan_check refuses arrays and objects that are nested more deeply than this. */
enum {
    SCAN_MAX_DEPTH = 2048
};

enum scan_type {
    SCAN_ABSENT,
    SCAN_NULL,
    SCAN_FALSE,
    SCAN_TRUE,
    SCAN_NUMBER,
    SCAN_STRING,
    SCAN_ARRAY,
    SCAN_OBJECT,
};

/* Returns true if *text is exactly one JSON value, and then trims the white space around it. */
MUST_USE bool scan_check(struct span *text);

/* Returns the value's type. NaN and the infinities are numbers. */
enum scan_type scan_type(struct span value);

/*
 * A position in an array or an object, for iterating:
 *
 *     struct span item;
 *     for (struct scan_cursor cursor = scan_items(array); scan_next_item(&cursor, &item);)
 *         ...
 */
struct scan_cursor {
    const char *at;
    const char *end;
};

/* Returns a cursor at an array's first item. A value of another type counts as an empty array. */
struct scan_cursor scan_items(struct span array);

/* Returns a cursor at an object's first member. A value of another type counts as empty. */
struct scan_cursor scan_members(struct span object);

/* Sets *item to the next item and advances the cursor. Returns false at the end of the array. */
bool scan_next_item(struct scan_cursor *cursor, struct span *item);

/* Works like scan_next_item, for an object. *key is a JSON string, with its quotes. */
bool scan_next_member(struct scan_cursor *cursor, struct span *key, struct span *value);

/* Returns the value of the first member called `name`, or the empty span if there is none. */
struct span scan_member(struct span object, const char *name);

/* Returns true if `value` is a string that equals `text` once its escapes are decoded. */
bool scan_is(struct span value, const char *text);

/* Returns a boolean's value, or `fallback` if `value` is absent or has another type. */
bool scan_bool(struct span value, bool fallback);

/*
 * Appends a string's decoded text to `out`. A lone surrogate becomes U+FFFD. Appends nothing if
 * `value` is not a string.
 */
void scan_decode(struct span value, struct buffer *out);

/*
 * Returns the position just after the string, number or literal that starts at `at`. This is for
 * code that walks validated text token by token, as emit_value does.
 */
const char *scan_skip_token(const char *at, const char *end);
