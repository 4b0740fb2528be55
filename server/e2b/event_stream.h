/*
 * An event sink (server/contexts/event_sink.h) that streams a cell's events to an HTTP client.
 * Whenever the cell has been silent for five seconds, the stream adds a keepalive of its own.
 */
#pragma once

#include "common/http/server.h"
#include "server/contexts/event_sink.h"

enum event_stream_type {
    /*
     * JSON lines straight from a cell. The stream keeps a backlog, so that the cell can run ahead.
     */
    EVENT_STREAM_DIRECT,

    /* These two read from a broadcast (server/contexts/broadcast.h), which has the backlog. */
    EVENT_STREAM_JSON_LINES,
    EVENT_STREAM_SSE,
};

/*
 * Starts a 200 response to the request, and returns its sink. Pass the sink on before returning to
 * the event loop. The sink frees itself when it is ended or the client hangs up.
 */
struct event_sink *event_stream_open(struct http_request *request, enum event_stream_type type);
