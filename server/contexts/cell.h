/*
 * Runs a cell, which is one piece of a client's code, in a context. The cell waits in the context's
 * queue, runs on the kernel, and streams its events (events.h) to a sink (event_sink.h) that the
 * front end supplies.
 */
#pragma once

#include "server/contexts/context.h"
#include "server/contexts/event_sink.h"
#include "server/contexts/telemetry.h"

#include <jansson.h>

/* What to run, and how. cell_submit keeps a reference to `document`, and copies the rest. */
struct cell_request {
    json_t *document; /* owns the memory of `code`, `variables` and `input`; must not change */
    bool is_large;    /* the document is too large to process or free on the event loop */

    struct span code;
    struct code_summary code_summary;

    /*
     * Environment variables for this cell only, or NULL. The object must have passed
     * document_check_variables.
     */
    json_t *variables;

    struct span input;        /* text for the cell to read from stdin */
    bool allow_stdin;         /* once `input` is used up, send prompts to the client as events */
    int timeout_ms;           /* counted from the cell's start, not its queueing; 0 for none */
    const char *request_id;   /* for the log; may be empty */
    const char *access_token; /* only passed on to the first_cell_hook (settings.h); may be NULL */
};

/*
 * Queues a cell in a context that is not closed. This cannot fail: whatever goes wrong later
 * reaches the client as an error event. The cell uses `sink` until it ends the sink or the client
 * disconnects, and then frees itself. Nothing is written to the sink before this function returns.
 */
void cell_submit(struct context *context, struct cell_request request, struct event_sink *sink);
