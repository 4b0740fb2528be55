/* The job that runs one cell, and streams its events to the client that asked for it. */
#pragma once

#include "common/http/server.h"
#include "server/contexts/context.h"

/* Borrowed for the call. */
struct cell_order {
    struct span code;
    json_t *variables; /* checked; or NULL */
    struct span input; /* its stdin */
    bool allow_stdin;  /* the client answers prompts */
    int timeout_ms;    /* 0 for none */
};

/* Opens the reply and queues the cell. */
void cell_submit(struct context *context, const struct http_call *call, struct cell_order order);
