/*
 * The response to POST /execute: an event sink (server/contexts/event_sink.h) that streams a cell's
 * events to the HTTP client as newline-delimited JSON. Whenever the cell has been silent for five
 * seconds, the stream adds a keepalive event of its own.
 */
#pragma once

#include "common/http/server.h"
#include "server/contexts/event_sink.h"

/*
 * Starts a 200 response to the request, and returns its sink. Pass the sink to cell_submit before
 * returning to the event loop. The sink frees itself when the cell ends it or the client hangs up.
 */
struct event_sink *event_stream_open(struct http_request *request);
