/*
 * The log, on stderr: one line for each event. Control characters are escaped, so no logged text
 * can pass for a line of its own. Logging never blocks. If stderr is a full pipe, lines are dropped
 * and counted, and the count is logged when there is room again. Any thread may log.
 */
#pragma once

#include "support/buffer.h"

#include <stdint.h>

/* Logs a message in free text. */
#define log_line(...) log_to(STDERR_FILENO, __VA_ARGS__)

/* Like log_line, but to `fd`: for kernels, whose descriptor 2 is the output of the user's code. */
PRINTF_LIKE(2, 3) void log_to(int fd, const char *format, ...);

struct log_field {
    const char *name;
    const char *text; /* NULL if the value is `number` */
    int64_t number;
};

/* Logs a named event. `fields` ends with a zeroed field. Fields whose text is "" are left out. */
void log_event(const char *event, const struct log_field *fields);

/* Appends one line, with its newline. A message in free text has "" for its event. */
typedef void log_formatter(struct buffer *line, const char *event, const struct log_field *fields);

/* Replaces the default format, which is text. Call it before any thread starts. */
void log_set_formatter(log_formatter *formatter);

/* Makes log_event do nothing, so that only messages are logged. Call it before any thread starts.
 */
void log_hide_events(void);
