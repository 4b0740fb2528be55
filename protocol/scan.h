/*
 * The JSON span scanner: finds values inside JSON text without copying or converting them.
 *
 * It takes what real kernels send and jansson refuses: any bytes in strings, lone surrogates, NUL
 * in keys, integers of any size, NaN and Infinity.
 *
 * scan_check comes first. The other functions trust their input to be a value that passed it, a
 * part of one that they returned, or the absent span {NULL, 0}. Results borrow from the input.
 */
#pragma once

#include "support/buffer.h"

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

/* Whether *text is exactly one value. If so, narrows *text to it, without white space around. */
MUST_USE bool scan_check(struct span *text);

enum scan_type scan_type(struct span value);

/* A place in an array or object. A value of another type has nothing in it. */
struct scan_cursor {
    const char *at;
    const char *end;
};

struct scan_cursor scan_items(struct span array);
struct scan_cursor scan_members(struct span object);
bool scan_next_item(struct scan_cursor *cursor, struct span *item);
bool scan_next_member(struct scan_cursor *cursor, struct span *key, struct span *value);

/* The first member of that name, or the absent span. */
struct span scan_member(struct span object, const char *name);

/* Whether value is a string that says `text`, however it is escaped. */
bool scan_is(struct span value, const char *text);

/* The value if it is true or false, else fallback. */
bool scan_flag(struct span value, bool fallback);

/* Appends a string's text; nothing for another type. A lone surrogate becomes U+FFFD. */
void scan_decode(struct span value, struct buffer *out);

/* The end of the string or scalar that starts at `at`. For code that walks checked text itself. */
const char *scan_skip_token(const char *at, const char *end);
