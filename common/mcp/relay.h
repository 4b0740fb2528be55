/*
 * Passes a call on to another of cellrun's /mcp routes, and its progress and its result back. That
 * server may be in a sandbox, so its reply is checked, and limited in size.
 */
#pragma once

#include "common/http/client.h"
#include "common/mcp/call.h"

struct mcp_relay_options {
    struct http_client *client;
    const char *token; /* may be NULL */
    const char *note;  /* a text block to add to the result; may be NULL */
};

/* Takes the call over, with its `on_cancel`. Leaves out its argument MCP_SANDBOX_ARGUMENT. */
void mcp_relay(struct mcp_call *call, struct mcp_relay_options options);
