/* The job that runs one cell, and streams its events to the client that asked for it. */
#pragma once

#include "server/http/server.h"
#include "server/interpreter/context.h"

/* Opens the reply and queues the cell. Borrows code; `variables` has been checked, or is NULL. */
void cell_submit(struct context *context, const struct http_call *call, struct span code,
                 json_t *variables);
