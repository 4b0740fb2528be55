/*
 * An execution is the record of one cell (cell.h): its id, its state and, if the client has asked
 * for that, its events (broadcast.h). It outlives the cell for a while. The registry owns the table
 * of executions.
 *
 * An execution that these functions return may be freed once control returns to the event loop.
 */
#pragma once

#include "server/contexts/broadcast.h"
#include "server/contexts/cell.h"

enum {
    EXECUTION_FINGERPRINT_SIZE = 16
};

/* How a cell is tied to its client. With a zeroed struct, it streams to that client alone. */
struct execution_options {
    bool is_detached;
    int detach_timeout_ms; /* interrupt a detached cell after so long with no reader; 0 for never */
    const char *idempotency_key;                           /* may be NULL */
    unsigned char fingerprint[EXECUTION_FINGERPRINT_SIZE]; /* of the request, if there is a key */
};

/* Only execution.c changes the fields. */
struct execution {
    char id[UUID_SIZE];
    char context_id[UUID_SIZE];
    bool is_detached;
    struct cell *cell;           /* NULL once it has ended */
    struct broadcast *broadcast; /* NULL if the events are not kept */
    const char *outcome;         /* as in telemetry.h; NULL until it has ended */
    int64_t created_unix_ms;
    int64_t started_unix_ms; /* 0 if it has not started */
    int64_t ended_unix_ms;   /* 0 if it has not ended */

    struct executions *table;
    char *idempotency_key;
    unsigned char fingerprint[EXECUTION_FINGERPRINT_SIZE];
    bool needs_reader;     /* its cell is interrupted if it is left without a reader */
    bool is_deleted;       /* it is freed as soon as its cell has ended */
    int64_t expires_at_ms; /* on the monotonic clock, once it has ended */
    TAILQ_ENTRY(execution) link;
    TAILQ_ENTRY(execution) ended_link;
};

struct executions;

/* Borrows `settings`. */
struct executions *executions_new(const struct context_settings *settings);

/* Frees the table. Every cell must have ended. */
void executions_free(struct executions *table);

/* Adds an execution. The caller may use its id, and must then call execution_submit. */
struct execution *executions_add(struct executions *table, const struct context *context,
                                 const struct execution_options *options);

/* Queues the execution's cell, like cell_submit. `sink` gets all of its events. */
void execution_submit(struct execution *execution, struct context *context,
                      struct cell_request request, struct event_sink *sink);

/*
 * Finds an execution by its id, ignoring case and surrounding space, or fails with ERROR_NOT_FOUND.
 */
MUST_USE bool executions_find(const struct executions *table, const char *id,
                              struct execution **execution, struct error *err);

/*
 * Sets *execution to the one with the options' idempotency key, or to NULL if there is none. Fails
 * if that key came with another request.
 */
MUST_USE bool executions_find_original(const struct executions *table,
                                       const struct execution_options *options,
                                       struct execution **execution, struct error *err);

/*
 * Iterates over the executions, oldest first. Pass NULL to get the first. Returns NULL at the end.
 */
const struct execution *executions_next(const struct executions *table,
                                        const struct execution *after);

/* Interrupts the cell, unless it has ended. */
void execution_interrupt(struct execution *execution);

/* Interrupts the cell, and forgets the execution. Its present readers still get their events. */
void execution_delete(struct execution *execution);
