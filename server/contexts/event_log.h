/*
 * The kept events of one execution, in memory. Each event gets a `seq`, which counts from 1. Events
 * are stored in blocks, and the oldest block can be dropped to make room. A zeroed log is empty.
 */
#pragma once

#include "support/buffer.h"

#include <stdint.h>

struct event_block;

struct event_log {
    struct event_block *oldest;
    struct event_block *newest;
    int64_t last_seq;    /* 0 before the first event */
    int64_t dropped_seq; /* the events up to this one have been dropped */
    size_t size;         /* the memory that the blocks take */
};

void event_log_free(struct event_log *log);

/* Adds whole lines from events.h, and gives each a `seq` as its last member. */
void event_log_append(struct event_log *log, struct span lines);

/*
 * Returns some of the events after *seq, and advances *seq to the last of them. *seq must be at
 * least `dropped_seq` and less than `last_seq`. The span is valid until the log next changes.
 */
struct span event_log_read(const struct event_log *log, int64_t *seq);

/*
 * Returns the last seq that event_log_drop would drop, or 0 if there is nothing to drop. The newest
 * block always stays, so that a log never loses its end_of_execution.
 */
int64_t event_log_next_to_drop(const struct event_log *log);

/* Drops the oldest block. */
void event_log_drop(struct event_log *log);

/* Returns the seq of one line that event_log_read has returned. */
int64_t event_log_seq_of(struct span line);
