/*
 * The interface through which a cell (cell.h) sends its events to a client, whatever the transport.
 * Each event is one line of JSON; events.h lists them. A front end implements the interface, as
 * server/e2b/event_stream.c does over an HTTP response, and passes one sink to each cell_submit.
 *
 * The front end owns the sink. The cell stops using the sink after exactly one of two calls, and
 * the front end then frees it: either the cell calls `end`, or the front end calls
 * event_sink_disconnect.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

struct event_sink;

/* Neither operation may block or call event_sink_disconnect. `lines` is borrowed for the call. */
struct event_sink_ops {
    /* Sends one or more whole lines. If it fails, it must have sent none, and `end` follows. */
    bool (*write)(struct event_sink *sink, struct span lines, struct error *err);

    /* Sends the cell's last lines and ends the stream. Must work even after a failed write. */
    void (*end)(struct event_sink *sink, struct span lines);
};

/* A front end embeds this in its own struct, and sets `ops`. The cell sets the other fields. */
struct event_sink {
    const struct event_sink_ops *ops;
    void (*on_disconnect)(void *arg);
    void *arg;
};

/* Tells the cell that its client has left. A queued cell is dropped, a running one interrupted. */
static inline void event_sink_disconnect(struct event_sink *sink)
{
    sink->on_disconnect(sink->arg);
}
