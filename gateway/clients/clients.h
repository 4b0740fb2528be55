/*
 * The gateway's front ends for clients that know nothing of sandboxes. Each MCP session and each
 * Jupyter kernel gets a sandbox of its own, which ends when it has been unused for a while.
 */
#pragma once

#include "gateway/api/control.h"
#include "gateway/proxy/proxy.h"

/* The pointers are borrowed. */
struct client_settings {
    struct event_base *base;
    const struct control *control;
    const struct proxy *proxy;
    const char *template_name;
    bool is_offline;
    const struct list *allow_out; /* if it has entries, the sandboxes can reach only those */
    int idle_timeout_ms;          /* 0 for none */
};

/* Fails if `allow_out` has an entry that is not valid. */
MUST_USE bool clients_check_settings(struct client_settings settings, struct error *err);

struct clients;

/*
 * Adds the routes. Call it before control_add_routes, which has routes for all other paths under
 * /sandboxes.
 */
struct clients *clients_new(struct http_server *server, struct client_settings settings);

/* Call it after the pool and the HTTP server have been freed. Accepts NULL. */
void clients_free(struct clients *clients);
