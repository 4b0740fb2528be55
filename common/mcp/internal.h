/* What exchange.c, which handles messages, shares with response.c and call.c. */
#pragma once

#include "common/mcp/exchange.h"
#include "common/mcp/revisions.h"

#define SERVER_INFO "{\"name\":\"cellrun\",\"version\":\"" CELLRUN_VERSION "\"}"

struct mcp_exchange {
    struct mcp_server *server;
    const struct mcp_exchange_observer *observer; /* NULL once the client has left */
    void *arg;
    json_t *document;
    bool is_new_era;
    char *session_id; /* may be NULL */
    bool is_session_new;
    int http_status;
    struct buffer responses; /* with commas between them */
    int pending_count;       /* of calls, plus 1 while the messages are being handled */
};

struct pending_call {
    struct mcp_call call;
    struct mcp_exchange *exchange;
    const json_t *message;
    int progress;
    LIST_ENTRY(pending_call) link;
};

/* Counts one thing less to wait for. After the last, delivers the answer and frees the exchange. */
void response_release(struct mcp_exchange *exchange);

/*
 * Opens a response to `message`, and returns the buffer for its result's members. response_end
 * closes it.
 */
struct buffer *response_begin_result(struct mcp_exchange *exchange, const json_t *message);
void response_end(struct buffer *out);

/* `message` is NULL if the fault is in the exchange as a whole. */
void response_add_error(struct mcp_exchange *exchange, const json_t *message, int http_status,
                        struct mcp_fault fault);

/* Returns true for a string or an integer, which are what an id or a progress token may be. */
bool jsonrpc_is_id(const json_t *value);
void jsonrpc_emit_id_member(struct buffer *out, const char *name, const json_t *id);

/*
 * Cancels the calls of an exchange, or those of a session, or the one with `id` in a session. The
 * others are NULL.
 */
void calls_cancel(struct mcp_server *server, const struct mcp_exchange *exchange,
                  const char *session_id, const json_t *id);
