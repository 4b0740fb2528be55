/*
 * What the interpreter tells of its contexts and cells, in the log and in the metrics. It is given
 * no output and no variables, and keeps only the length and the hash of code.
 */
#pragma once

#include "server/contexts/context.h"

#include <stdint.h>

/* `request_id` and `cause` may be empty. */
void journal_context(const struct context *context, const char *event, const char *request_id,
                     const char *cause);

void journal_kernel_ready(const struct context *context, int64_t asked_at_us);
void journal_kernel_failed(const struct context *context, const char *why);

/* `cause` is one of a few fixed words; `why` may be empty. */
void journal_kernel_lost(const struct context *context, const char *cause, const char *why);

struct cell_record {
    char *request_id;
    int64_t queued_at_us;
    int64_t started_at_us; /* 0 if it never was */
};

/* Each cell is queued and ended once. Ending it releases the record. */
struct cell_record journal_cell_queued(const struct context *context, const char *request_id,
                                       struct span code);
void journal_cell_started(const struct context *context, struct cell_record *cell);
void journal_cell_ended(const struct context *context, struct cell_record *cell,
                        const char *outcome);
