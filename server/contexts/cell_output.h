/*
 * Collects one cell's events and writes them to its sink (event_sink.h). Only cell.c uses it. It
 * enforces the two rules that hold for every front end: the output has a size limit, and a cell has
 * at most one error event, so any later error becomes a line on stderr.
 *
 * Append events to `pending` with the functions of events.h, add errors with the functions below,
 * and then flush. Once the sink is gone, all events are discarded.
 */
#pragma once

#include "server/contexts/event_sink.h"
#include "support/error.h"

#include <stdint.h>

/* To initialize it, set `sink`, `max_output_mb` and `can_wait`, and zero the rest. */
struct cell_output {
    struct event_sink *sink; /* borrowed; NULL once the output has ended or the client has left */
    int max_output_mb;       /* 0 for no limit */
    bool can_wait;           /* the kernel can be paused while the sink is full */
    struct buffer pending;   /* events that have not been flushed yet */
    int64_t total_size;      /* the bytes flushed so far */
    bool has_error;          /* the one error event has been added */
};

/* Frees the pending events. Does not touch the sink. */
void cell_output_free(struct cell_output *output);

/* Returns true while a client is receiving the events. */
static inline bool cell_output_is_open(const struct cell_output *output)
{
    return output->sink != NULL;
}

/* Returns true if a client is receiving the events, and has fallen too far behind. */
static inline bool cell_output_is_full(const struct cell_output *output)
{
    return cell_output_is_open(output) && output->sink->ops->is_full(output->sink);
}

/* Forgets the sink without ending it. Call this when the client has left. */
void cell_output_detach(struct cell_output *output);

/* Adds an error that the server itself raises, such as a timeout. */
void cell_output_add_error(struct cell_output *output, const char *name, const char *value);

/* Adds an error that the kernel reported. The arguments are those of events_add_kernel_error. */
void cell_output_add_kernel_error(struct cell_output *output, struct span content,
                                  bool value_from_traceback);

/*
 * Writes the pending events to the sink. If they would pass the size limit, or the sink is full and
 * the kernel cannot wait, drops them, ends the output with an error that says why, and returns
 * false.
 */
MUST_USE bool cell_output_flush(struct cell_output *output);

/* Sends the pending events and end_of_execution, and ends the sink. Does nothing if it is gone. */
void cell_output_end(struct cell_output *output);
