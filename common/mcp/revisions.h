/*
 * MCP's revisions, and the checks that only the new era has. In the old era, up to 2025-11-25, a
 * client starts with `initialize`. In the new era, from 2026-07-28, each request says all about
 * itself.
 */
#pragma once

#include "common/http/head.h"

#include <jansson.h>

#define MCP_NEW_REVISION "2026-07-28"
#define MCP_LAST_OLD_REVISION "2025-11-25"
#define MCP_BATCH_REVISION "2025-03-26" /* the only one that has batches */
#define MCP_META(name) "io.modelcontextprotocol/" name
#define MCP_VERSION_HEADER "MCP-Protocol-Version"

enum jsonrpc_code {
    JSONRPC_PARSE_ERROR = -32700,
    JSONRPC_INVALID_REQUEST = -32600,
    JSONRPC_METHOD_NOT_FOUND = -32601,
    JSONRPC_INVALID_PARAMS = -32602,
    MCP_HEADER_MISMATCH = -32020,
    MCP_UNSUPPORTED_VERSION = -32022,
};

struct mcp_fault {
    enum jsonrpc_code code; /* 0 for none */
    const char *message;
};

/* Accepts NULL. */
bool mcp_is_old_revision(const char *revision);

/* In these two, `headers` is NULL on stdio. */
bool mcp_is_new_era(const json_t *message, const struct http_headers *headers);
struct mcp_fault mcp_check_new_request(const json_t *message, const struct http_headers *headers);

/* Returns a member of the message's params._meta, or NULL. */
json_t *mcp_meta(const json_t *message, const char *name);
