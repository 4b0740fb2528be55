/* MCP's Streamable HTTP transport, at /mcp. */
#pragma once

#include "common/http/server.h"
#include "common/mcp/exchange.h"

struct mcp_http {
    struct mcp_server server;
    const char *api_key; /* NULL if the HTTP server's own token is all that is needed */
};

/* Borrows `mcp`. */
void mcp_http_add_routes(struct http_server *server, struct mcp_http *mcp);
