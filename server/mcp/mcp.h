/*
 * The server's front end for MCP's clients: the route /mcp, whose tools work on the server's
 * contexts.
 */
#pragma once

#include "common/http/server.h"
#include "server/contexts/registry.h"

struct mcp;

/* Adds the routes. Borrows `registry`. */
struct mcp *mcp_new(struct http_server *server, struct registry *registry);

/* Call it after the registry has been freed. */
void mcp_free(struct mcp *mcp);
