/*
 * Formats the events that a cell sends to its client. Each event is one line of JSON, in the format
 * of E2B's /execute; docs/openapi.yaml describes them. Each events_add_* function appends one line
 * to `out`.
 *
 * A `content` argument is the content of a kernel's message, and must have passed scan_check. Its
 * fields may be missing or have the wrong type; the event is well formed all the same. Timestamps
 * count from the Unix epoch.
 */
#pragma once

#include "support/buffer.h"

#include <stdint.h>

/* Appends number_of_executions, which is the first event of a cell that has started. */
void events_add_execution_count(struct buffer *out, int execution_count);

/* Appends end_of_execution, which is the last event of every cell. */
void events_add_end(struct buffer *out);

/* Appends a stdout or stderr event for a `stream` message, unless the message has no text. */
void events_add_stream(struct buffer *out, struct span content, int64_t timestamp_ns);

/* Appends a stdout event for raw text. */
void events_add_stdout(struct buffer *out, struct span text, int64_t timestamp_ns);

/* Appends a stderr event for a message from the server, as the line "cellrun: TEXT". */
void events_add_notice(struct buffer *out, const char *text, int64_t timestamp_ns);

/* Appends a result event for an execute_result message (`is_main`) or a display_data message. */
void events_add_result(struct buffer *out, struct span content, bool is_main);

/*
 * Appends an error event for an `error` message, or for a reply whose status is "error". With
 * `value_from_traceback`, the event's value is the traceback's message line instead of `evalue`.
 */
void events_add_kernel_error(struct buffer *out, struct span content, bool value_from_traceback);

/* Appends a kernel's error as the notice "NAME: VALUE", for a cell that already has an error. */
void events_add_kernel_error_notice(struct buffer *out, struct span content, int64_t timestamp_ns);

/* Appends an error event that the server itself raises. Its traceback is empty. */
void events_add_server_error(struct buffer *out, const char *name, const char *value);

/* Appends an input_request event for the Jupyter message of that name. */
void events_add_input_request(struct buffer *out, struct span content);

/* Appends a tool_call event. `call` has the members `name`, `args` and `kwargs`. */
void events_add_tool_call(struct buffer *out, const char *call_id, struct span call);

/* Appends events_lost, which stands for the `count` events up to `seq` that are no longer kept. */
void events_add_lost(struct buffer *out, int64_t count, int64_t seq);

/*
 * Appends plain text rather than an event: decodes a JSON string, or an array of strings that it
 * joins with newlines, and leaves out terminal escape sequences such as colours.
 */
void events_decode_plain_text(struct span lines, struct buffer *out);
