/*
 * The log: one line for each event, in which no text can forge another. It never waits: lines that
 * a full pipe has no room for are counted, and the count is logged when there is room again.
 */
#pragma once

#include "support/buffer.h"

#include <stdint.h>

/* For processes whose descriptor 2 is not theirs to write to. Safe from any thread. */
PRINTF_LIKE(2, 3) void log_to(int fd, const char *format, ...);

#define log_line(...) log_to(STDERR_FILENO, __VA_ARGS__)

/* Text, or a number if `text` is NULL. */
struct log_field {
    const char *name;
    const char *text;
    int64_t number;
};

/* The fields end with a zeroed one. Those with empty text are left out. */
void log_event(const char *event, const struct log_field *fields);

/*
 * From now on, lines are JSON objects.
 * `quote` appends a JSON string. Call it before threads start.
 */
void log_use_json(void (*quote)(struct buffer *out, struct span text));
