/* The server's front end for Jupyter's clients. Each context is a kernel, under the same id. */
#pragma once

#include "common/http/server.h"
#include "server/contexts/registry.h"

struct jupyter;

/* Adds the routes under /api. Borrows `registry`, and `token`, which may be NULL. */
struct jupyter *jupyter_new(struct http_server *server, struct registry *registry,
                            const char *token);

/* Call it after the registry has been freed. */
void jupyter_free(struct jupyter *jupyter);
