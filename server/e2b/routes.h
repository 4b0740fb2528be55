/*
 * The HTTP API of E2B's code interpreter (/execute, /contexts and /health), with cellrun's
 * additions to it. This is a front end: it turns requests into calls on server/contexts, and their
 * results into responses. `cellrun serve` adds it to its HTTP server. docs/openapi.yaml describes
 * each route.
 */
#pragma once

#include "common/http/server.h"
#include "server/contexts/registry.h"

/*
 * Adds the routes to `server`. Borrows the registry, which must last as long as the server handles
 * requests, and whose settings must have `metrics`.
 */
void e2b_add_routes(struct http_server *server, struct registry *registry);
