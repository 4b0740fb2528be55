/*
 * MCP's JSON-RPC, for any transport. An exchange is one HTTP body or one line of stdio, which is a
 * message or a batch, together with its answer.
 */
#pragma once

#include "common/http/head.h"
#include "common/mcp/call.h"

#include <sys/queue.h>

/*
 * A relay names its conversation in this member of _meta, since a request of the new era has no
 * session.
 */
#define MCP_CONVERSATION_KEY "cellrun/conversation"
#define MCP_SESSION_HEADER "Mcp-Session-Id"

/* Set the first two fields, and zero the rest. */
struct mcp_server {
    const struct mcp_backend *backend;
    void *self;

    json_t *sessions; /* their ids are the keys, with the least recently used first */
    LIST_HEAD(, pending_call) calls;
};

/* Cancels all calls, and ends all sessions. */
void mcp_server_free(struct mcp_server *server);

/* Cancels a session's calls, and forgets it. Returns false if there is no such session. */
bool mcp_server_end_session(struct mcp_server *server, const char *id);

struct mcp_answer {
    struct span json; /* empty if there is nothing to send */
    int http_status;
    const char *session_id; /* of a session that has just begun, or NULL */
};

struct mcp_exchange_observer {
    void (*notify)(void *arg, struct span json);

    /* Is called once, perhaps before mcp_exchange_start returns. The exchange is then freed. */
    void (*done)(void *arg, const struct mcp_answer *answer);
};

struct mcp_exchange;

/*
 * `headers` is NULL on stdio, where all exchanges are one session. Returns NULL if `done` has been
 * called.
 */
struct mcp_exchange *mcp_exchange_start(struct mcp_server *server, struct span text,
                                        const struct http_headers *headers,
                                        const struct mcp_exchange_observer *observer, void *arg);

/*
 * For a client that has left. No callback follows. Only in the new era does this cancel the call.
 */
void mcp_exchange_abandon(struct mcp_exchange *exchange);
