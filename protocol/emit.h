/* Writes JSON that any client can read: strict, on one line, in ASCII. Bad UTF-8 becomes U+FFFD. */
#pragma once

#include "support/buffer.h"

#include <time.h>

static inline const char *emit_flag(bool flag)
{
    return flag ? "true" : "false";
}

/* Appends any bytes as a string, with its quotes. */
void emit_string(struct buffer *out, struct span text);

/* Appends an object whose one member is that string. `name` needs no escapes. */
void emit_object_of(struct buffer *out, const char *name, struct span text);

/* Appends a comma and a member whose value is that string. `name` needs no escapes. */
void emit_member(struct buffer *out, const char *name, const char *text);

/* Appends a string in RFC 3339, in UTC. A time outside its years 1 to 9999 becomes the nearest. */
void emit_time(struct buffer *out, struct timespec time);

/*
 * Appends a value that the scanner found.
 * NaN and infinities become null; numbers keep every digit.
 */
void emit_value(struct buffer *out, struct span value);
