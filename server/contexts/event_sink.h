/*
 * The interface through which a cell (cell.h) sends its events to a client, whatever the transport.
 * Each event is one line of JSON; events.h lists them. A front end implements the interface, as
 * server/e2b/event_stream.c does over an HTTP response, and passes one sink to each cell_submit
 * or broadcast_add_reader.
 *
 * The front end owns the sink. The cell stops using the sink after exactly one of two calls, and
 * the front end then frees it: either the cell calls `end`, or the front end calls
 * event_sink_disconnect.
 */
#pragma once

#include "support/buffer.h"

struct event_sink;

/* No operation may block or call back into the cell. `lines` is borrowed for the call. */
struct event_sink_ops {
    /* Sends one or more whole lines. A full sink takes them too, but has to keep them in memory. */
    void (*write)(struct event_sink *sink, struct span lines);

    /*
     * Returns true if the client is too far behind. event_sink_resume follows when there is room.
     */
    bool (*is_full)(struct event_sink *sink);

    /* Sends the cell's last lines and ends the stream. */
    void (*end)(struct event_sink *sink, struct span lines);
};

/* A front end embeds this in its own struct, and sets `ops`. The cell sets the other fields. */
struct event_sink {
    const struct event_sink_ops *ops;
    void (*on_disconnect)(void *arg);
    void (*on_resume)(void *arg);
    void *arg;
};

/* Tells the cell that its client has left. A queued cell is dropped, a running one interrupted. */
static inline void event_sink_disconnect(struct event_sink *sink)
{
    sink->on_disconnect(sink->arg);
}

/* Tells the cell that a sink that was full has room again. */
static inline void event_sink_resume(struct event_sink *sink)
{
    sink->on_resume(sink->arg);
}
