/*
 * The events of /execute:
 * each function appends one line, and some make it from a kernel's message.
 */
#pragma once

#include "support/buffer.h"

#include <stdint.h>

void event_count(struct buffer *out, int execution_count);
void event_keepalive(struct buffer *out);
void event_end(struct buffer *out);

/* From the content of a stream message. Appends nothing for one without text. */
void event_stream(struct buffer *out, struct span content, int64_t timestamp_ns);

void event_stdout(struct buffer *out, struct span text, int64_t timestamp_ns);

/* From the content of an execute_result or display_data message. */
void event_result(struct buffer *out, struct span content, bool is_main);

/* From the content of an error message, or of a reply that reports one. */
void event_kernel_error(struct buffer *out, struct span content, bool value_from_traceback);

/* The same, as a line on stderr. */
void event_further_error(struct buffer *out, struct span content, int64_t timestamp_ns);

void event_input_request(struct buffer *out, struct span content);

/* Appends the text of a JSON string, or of an array of lines, without terminal codes. */
void event_read_lines(struct span lines, struct buffer *out);

/* In the server's own words. The notice is a line on stderr. */
void event_error(struct buffer *out, const char *name, const char *value);
void event_notice(struct buffer *out, const char *text, int64_t timestamp_ns);
