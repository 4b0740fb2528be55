/* Writes JSON that any client can read: strict, on one line, in ASCII. Bad UTF-8 becomes U+FFFD. */
#pragma once

#include "support/buffer.h"

static inline const char *emit_flag(bool flag)
{
    return flag ? "true" : "false";
}

/* Appends any bytes as a string, with its quotes. */
void emit_string(struct buffer *out, struct span text);

/* Appends an object whose one member is that string. `name` needs no escapes. */
void emit_object_of(struct buffer *out, const char *name, struct span text);

/* Appends a value that the scanner found. NaN and infinities become null; numbers keep every digit.
 */
void emit_value(struct buffer *out, struct span value);
