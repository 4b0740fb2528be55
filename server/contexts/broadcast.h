/*
 * A broadcast is the event sink of a cell whose events are kept. It appends them to a log
 * (event_log.h), and sends that log to any number of readers, each from its own position.
 *
 * All broadcasts of a server share one budget of memory. Past the budget, the largest log loses its
 * oldest events. Events that a reader still needs are not dropped; the cell waits for that reader
 * instead, unless the reader is too slow.
 */
#pragma once

#include "server/contexts/event_log.h"
#include "server/contexts/event_sink.h"

#include <event2/event.h>
#include <sys/queue.h>

struct broadcast;

struct broadcast_budget {
    size_t max_size;
    size_t size;
    LIST_HEAD(, broadcast) members; /* zero it to begin with */
};

enum {
    BROADCAST_NO_TIMEOUT = -1
};

struct broadcast_options {
    /*
     * How long a reader may take nothing before the cell stops waiting for it, or
     * BROADCAST_NO_TIMEOUT.
     */
    int stall_timeout_ms;

    /* Called from the loop if the cell has had no reader for this long, or BROADCAST_NO_TIMEOUT. */
    int abandon_after_ms;
    void (*on_abandoned)(void *arg);
    void *arg;
};

/* Borrows `base` and `budget`. Pass broadcast_sink to cell_submit, and add a first reader. */
struct broadcast *broadcast_new(struct event_base *base, struct broadcast_budget *budget,
                                struct broadcast_options options);

/* Gives the broadcast up. It frees itself once its cell has ended and its readers have finished. */
void broadcast_release(struct broadcast *broadcast);

/* Ends the streams of all readers, wherever they are. For a shutdown, once every cell has ended. */
void broadcast_end_all(struct broadcast_budget *budget);

struct event_sink *broadcast_sink(struct broadcast *broadcast);
const struct event_log *broadcast_log(const struct broadcast *broadcast);

/*
 * Sends `sink` the events after `seq`, and ends it after the last. In place of events that have
 * been dropped, the sink gets one events_lost. The sink's `is_full` should hold as soon as it is
 * behind.
 */
void broadcast_add_reader(struct broadcast *broadcast, struct event_sink *sink, int64_t seq);
