/* A build's log, which the store keeps as numbered lines. A line that cannot be stored is lost. */
#pragma once

#include "gateway/storage/store.h"
#include "support/buffer.h"

/* The owner sets the first two, which are borrowed, and zeroes the rest. */
struct build_log {
    struct store *store;
    const char *build_id;
    long line_count;
    long output_line_count;
    struct buffer unfinished_line;
    struct buffer recent_output; /* since the last build_log_add */
};

/* Adds a line of the gateway's own. `level` is "info", "warn" or "error". */
PRINTF_LIKE(3, 4)
void build_log_add(struct build_log *log, const char *level, const char *format, ...);

/* Adds the next bytes of a program's output. Past a limit on its lines, those are left out. */
void build_log_add_output(struct build_log *log, struct span bytes);

/* Returns the last lines of output, trimmed. The span is valid until the log next changes. */
struct span build_log_recent_output(const struct build_log *log);

void build_log_free(struct build_log *log);
