/*
 * The reply to a streaming Connect call (connect.h), which commands and watchers use to send their
 * events. A stream frames each message, and sends a keepalive message after as many seconds of
 * silence as the request's Keepalive-Ping-Interval header asks for. If the request's deadline
 * passes, the stream ends itself with ERROR_TIMEOUT.
 */
#pragma once

#include "common/http/stream.h"

/* What differs between the users of a stream. The callbacks get the `arg` of rpc_stream_open. */
struct rpc_stream_type {
    /* The JSON message to send as a keepalive. */
    const char *keepalive_message;

    /*
     * Called when the stream ends without rpc_stream_end: the client has disconnected, the deadline
     * has passed, or a send has failed. The stream frees itself, and must not be used again.
     */
    void (*on_closed)(void *arg);

    /*
     * Called after rpc_stream_is_behind has returned true, once the client has been sent
     * everything. May be NULL if that function is never called.
     */
    void (*on_caught_up)(void *arg);
};

struct rpc_stream;

/* Returns the request's deadline, from its Connect-Timeout-Ms header, or 0 if it has none. */
long rpc_stream_timeout_ms(struct http_request *request);

/* Starts the reply to `request`, and sends its headers. Borrows `base` and `type`. */
struct rpc_stream *rpc_stream_open(struct event_base *base, struct http_request *request,
                                   const struct rpc_stream_type *type, void *arg);

/*
 * Sends one JSON message, without blocking. If the client's backlog is at its limit, the stream
 * ends with an error instead. on_closed is then called from the event loop, never from inside this
 * function.
 */
void rpc_stream_send(struct rpc_stream *stream, struct span message);

/* Returns true if so much is unsent that the caller should stop sending until on_caught_up. */
bool rpc_stream_is_behind(struct rpc_stream *stream);

/* Ends the call with `err`, or with success if `err` is NULL, and frees the stream. */
void rpc_stream_end(struct rpc_stream *stream, const struct error *err);
