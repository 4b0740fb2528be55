/*
 * Writes the log lines and records the metrics for contexts, kernels and cells;
 * docs/reference/monitoring.md lists them. Nothing is logged or recorded if the context's settings
 * have no `metrics`.
 *
 * A user's data stays out of the log: these functions are given no output and no variables, and of
 * a cell's code they log only the length and a hash. A field whose text is empty is left out.
 */
#pragma once

#include "server/contexts/context.h"

#include <stdint.h>

/* Logs an event such as "context_created". `request_id` and `cause` may be empty. */
void telemetry_context_event(const struct context *context, const char *event,
                             const char *request_id, const char *cause);

/* Records that a new kernel is ready, and the time since `requested_at_us` (monotonic clock). */
void telemetry_kernel_ready(const struct context *context, int64_t requested_at_us);

/* Records that a kernel did not start. */
void telemetry_kernel_failed(const struct context *context, const char *detail);

/*
 * Records that a context has lost its kernel, by a death or a restart. `cause` becomes a metric's
 * label, so it must be one of a few fixed words. `detail` is free text, and may be empty.
 */
void telemetry_kernel_lost(const struct context *context, const char *cause, const char *detail);

enum {
    CODE_HASH_DIGITS = 16
};

/* What the log says about a cell's code. */
struct code_summary {
    size_t size;
    char hash[CODE_HASH_DIGITS + 1];
};

/* Hashes the code. Any thread may call this. */
struct code_summary telemetry_summarize_code(struct span code);

/* What is kept about a cell between the three calls below. Times are on the monotonic clock. */
struct cell_telemetry {
    char *request_id;
    int64_t queued_at_us;
    int64_t started_at_us; /* 0 if the cell has not started */
};

/* Logs a cell's arrival. The caller must pass the result to telemetry_cell_ended exactly once. */
struct cell_telemetry telemetry_cell_queued(const struct context *context, const char *request_id,
                                            struct code_summary code);

/* Records that a cell has left the queue to run, and how long it waited. */
void telemetry_cell_started(const struct context *context, struct cell_telemetry *cell);

/*
 * Records a cell's end, whether or not it started, and frees the contents of *cell. `outcome` is a
 * fixed word, such as "ok" or "timeout".
 */
void telemetry_cell_ended(const struct context *context, struct cell_telemetry *cell,
                          const char *outcome);
