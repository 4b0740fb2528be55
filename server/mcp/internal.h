/* The state of the server's MCP front end, and the functions that carry out its tools. */
#pragma once

#include "common/mcp/http.h"
#include "server/contexts/registry.h"
#include "server/mcp/scratch.h"

struct mcp {
    struct mcp_http http;
    struct registry *registry;
    struct scratch scratch;
    json_t *context_ids;    /* by the names that clients have given to contexts */
    TAILQ_HEAD(, run) runs; /* see runs.c; oldest first */
};

/*
 * Finds the context that the call's argument `context` names, or else the default one. A new name
 * makes a context. If `language` is NULL, a new context runs Python, and an existing one may run
 * anything but Bash.
 */
MUST_USE bool mcp_find_context(struct mcp *mcp, const struct mcp_call *call, const char *language,
                               struct context **context, struct error *err);

/* Each starts a call. If it fails, the caller answers with the error. */
typedef bool tool_starter(struct mcp *mcp, struct mcp_call *call, struct error *err);
MUST_USE tool_starter runs_start_code;
MUST_USE tool_starter runs_start_command;
MUST_USE tool_starter runs_start_waiting;
MUST_USE tool_starter file_tools_start_read;
MUST_USE tool_starter file_tools_start_write;
MUST_USE tool_starter checkpoints_start_save;
MUST_USE tool_starter checkpoints_start_restore;

/* Frees the runs. Their cells must have ended. */
void runs_free(struct mcp *mcp);
