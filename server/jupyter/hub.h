/*
 * A hub is the set of Jupyter clients that are connected to one context. It sends the kernel's
 * iopub messages to all of them, and tells them when the kernel is replaced. It lives as long as
 * its context. What the clients send is handled by client_requests.c.
 */
#pragma once

#include "server/contexts/context.h"
#include "server/jupyter/websocket.h"

struct hub;

/* Tells one client from the others. A client keeps its number when it reconnects. */
typedef int64_t client_number;

enum {
    ALL_CLIENTS = 0
};

/* Answers a request for a WebSocket to the context. Fails without answering. */
MUST_USE bool hub_connect(struct context *context, struct http_request *request,
                          struct websockets *all, struct error *err);

int hub_connection_count(const struct context *context);

bool hub_is_connected(const struct hub *hub, client_number number);

/* Returns the content of a shutdown_reply. */
struct span hub_shutdown_reply(bool is_restart);

struct context *hub_context(const struct hub *hub);

/* Sends `message` under a new header, to one client or to all. Skips a client that has left. */
void hub_send(struct hub *hub, client_number number, const char *channel, const char *type,
              struct message message);

/* Sends a `status` message. `parent` may be empty. */
void hub_send_status(struct hub *hub, client_number client, struct span parent, const char *state);
