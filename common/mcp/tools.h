/* The tools that cellrun offers over MCP: their names, their descriptions and their arguments. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <jansson.h>

enum mcp_tool {
    MCP_RUN_CODE,
    MCP_RUN_COMMAND,
    MCP_WAIT,
    MCP_READ_FILE,
    MCP_WRITE_FILE,
    MCP_CHECKPOINT,
    MCP_RESTORE,
    MCP_TOOL_COUNT,
};

enum {
    MCP_DEFAULT_WAIT_S = 45 /* most clients give up on a call after 60 s */
};

/* The argument by which a client without a session names its sandbox. */
#define MCP_SANDBOX_ARGUMENT "sandbox"

const char *mcp_tool_name(enum mcp_tool tool);

/* Returns false if there is no such tool. */
bool mcp_tool_find(const char *name, enum mcp_tool *tool);

/*
 * Appends the array of tools/list. With `has_sandboxes`, each tool also takes MCP_SANDBOX_ARGUMENT.
 */
void mcp_tools_emit(struct buffer *out, bool has_sandboxes);

/*
 * Fails with a message for the model if an argument is missing, unknown or of the wrong type. Null
 * counts as absent.
 */
MUST_USE bool mcp_tool_check(enum mcp_tool tool, json_t *arguments, bool has_sandboxes,
                             struct error *err);
