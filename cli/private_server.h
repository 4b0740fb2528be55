/*
 * The gateway or server that `cellrun mcp` starts for itself, as a backend that relays calls to it.
 * It starts when it is first needed, and again after it has ended.
 */
#pragma once

#include "common/mcp/call.h"
#include "support/list.h"

#include <event2/event.h>

struct private_server;

extern const struct mcp_backend private_server_backend;

/*
 * `arguments` are those of `cellrun`, and are borrowed. The server's secret goes in
 * `secret_variable`.
 */
struct private_server *private_server_new(struct event_base *base, const struct list *arguments,
                                          const char *secret_variable);

/* Stops the process, and waits for it. All calls must have ended. */
void private_server_free(struct private_server *server);
