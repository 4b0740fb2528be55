/*
 * The JSON emitter: appends JSON to a buffer, without building a tree first. Its output is strict
 * JSON on one line, in ASCII, so that any client can read it. Invalid UTF-8 becomes U+FFFD.
 *
 * The caller keeps the nesting right, and the emitter adds the commas:
 *
 *     emit_begin_object(out);
 *     emit_text_member(out, "name", name);
 *     emit_key(out, "sizes");
 *     emit_begin_array(out);
 *     for (size_t i = 0; i < count; i++) {
 *         emit_item(out);
 *         emit_integer(out, sizes[i]);
 *     }
 *     emit_end_array(out);
 *     emit_end_object(out);
 */
#pragma once

#include "support/buffer.h"

#include <stdint.h>
#include <time.h>

/* Objects and arrays. */

void emit_begin_object(struct buffer *out);
void emit_end_object(struct buffer *out);
void emit_begin_array(struct buffer *out);
void emit_end_array(struct buffer *out);

/* Starts the next member of the open object. The member's value must follow. */
void emit_key(struct buffer *out, const char *name);

/* Like emit_key, for a key from the scanner (scan.h), which is already quoted and escaped. */
void emit_scanned_key(struct buffer *out, struct span key);

/* Starts the next item of the open array. The item's value must follow. */
void emit_item(struct buffer *out);

/* Values. */

/* Appends any bytes as a string, with its quotes. */
void emit_string(struct buffer *out, struct span text);

void emit_integer(struct buffer *out, int64_t number);
void emit_bool(struct buffer *out, bool flag);
void emit_null(struct buffer *out);

/* Appends a finite number, with up to six significant digits. */
void emit_number(struct buffer *out, double number);

/* Appends a finite number, with exactly `decimals` digits after the point. */
void emit_fixed(struct buffer *out, double number, int decimals);

/* Appends any bytes as a string in standard base64. */
void emit_base64(struct buffer *out, struct span bytes);

/* Appends an RFC 3339 string, in UTC. A time outside the years 1 to 9999 is clamped to them. */
void emit_time(struct buffer *out, struct timespec time);

/*
 * Copies a value that is JSON already, such as one that the scanner (scan.h) found. NaN and
 * infinities become null; numbers keep every digit.
 */
void emit_value(struct buffer *out, struct span value);

/* Shorthands for emit_key and one value. */

void emit_string_member(struct buffer *out, const char *name, struct span text);
void emit_text_member(struct buffer *out, const char *name, const char *text);
void emit_integer_member(struct buffer *out, const char *name, int64_t number);
void emit_bool_member(struct buffer *out, const char *name, bool flag);
void emit_value_member(struct buffer *out, const char *name, struct span value);

/* Appends a whole object that has one string member: {"name":"text"}. */
void emit_object_of(struct buffer *out, const char *name, struct span text);
