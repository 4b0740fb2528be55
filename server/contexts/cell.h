/*
 * Runs a cell, which is one piece of a client's code, in a context. The cell waits in the context's
 * queue, runs on the kernel, and streams its events (events.h) to a sink (event_sink.h) that the
 * front end supplies.
 */
#pragma once

#include "server/contexts/context.h"
#include "server/contexts/event_sink.h"
#include "server/contexts/telemetry.h"
#include "server/contexts/tool_calls.h"

#include <jansson.h>

struct cell;

struct cell_observer {
    void (*started)(void *arg);

    /* Follows the end of the cell's output. The cell must not be used from now on. */
    void (*ended)(void *arg, const char *outcome);
};

/* What to run, and how. cell_submit keeps references to the JSON values, and copies the rest. */
struct cell_request {
    json_t *document; /* owns the code, the variables, the globals and the input; must not change */
    bool is_large;    /* the document is too large to process or free on the event loop */

    struct span code;
    struct code_summary code_summary;

    /*
     * Environment variables for this cell only, or NULL. The object must have passed
     * document_check_variables.
     */
    json_t *variables;

    /* These must have passed the checks of tools.h for the context's language. */
    struct span globals; /* the text of a JSON object, whose members become globals; may be empty */
    json_t *tools;       /* in addition to the context's; may be NULL */
    int tool_timeout_ms; /* for each call; 0 for none */

    struct span input;        /* text for the cell to read from stdin */
    bool allow_stdin;         /* once `input` is used up, send prompts to the client as events */
    int timeout_ms;           /* counted from the cell's start, not its queueing; 0 for none */
    const char *request_id;   /* for the log; may be empty */
    const char *access_token; /* only passed on to the first_cell_hook (settings.h); may be NULL */

    const struct cell_observer *observer;
    void *arg;
};

/*
 * Queues a cell in a context that is not closed. This cannot fail: whatever goes wrong later
 * reaches the client as an error event. The cell uses `sink` until it ends the sink or the client
 * disconnects, and then frees itself. Nothing is written to the sink before this function returns.
 */
struct cell *cell_submit(struct context *context, struct cell_request request,
                         struct event_sink *sink);

/* Interrupts a running cell. A queued one ends before this returns. */
void cell_interrupt(struct cell *cell);

/* Like cell_interrupt, because the cell's clients have left. */
void cell_abandon(struct cell *cell);

/* Returns NULL unless the cell has tools and is running. */
struct tool_calls *cell_tool_calls(const struct cell *cell);
