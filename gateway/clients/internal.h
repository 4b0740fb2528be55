/* What the two front ends share. */
#pragma once

#include "common/jupyter/api.h"
#include "common/mcp/http.h"
#include "gateway/clients/clients.h"

struct clients {
    struct client_settings settings;
    struct mcp_http mcp;
    LIST_HEAD(, conversation) conversations; /* see mcp_sandboxes.c */
    struct jupyter_api jupyter;
    LIST_HEAD(, sandbox_kernel) kernels;  /* see jupyter_sandboxes.c */
    LIST_HEAD(, watched_sandbox) watched; /* see keep_alive.c */
};

/*
 * Asks for a sandbox, like sandbox_pool_acquire. `client` goes in its metadata. Call
 * clients_check_acquired in `acquired`.
 */
void clients_acquire_sandbox(const struct clients *clients, const char *client,
                             sandbox_pool_acquired *acquired, void *arg);

/*
 * Logs the outcome of clients_acquire_sandbox, and starts to keep the sandbox alive. If there is no
 * sandbox, sets *err and returns false.
 */
MUST_USE bool clients_check_acquired(struct clients *clients, struct sandbox *sandbox,
                                     const struct error *cause, struct error *err);

long clients_idle_timeout_s(const struct clients *clients);

/* Returns NULL unless the sandbox is running. */
struct sandbox *clients_find_sandbox(const struct clients *clients, const char *id);

/*
 * Keeps the sandbox alive while a cell runs in it or a WebSocket is open, until it ends or pauses.
 */
void keep_alive_watch(struct clients *clients, const struct sandbox *sandbox);

/*
 * Restarts a watched sandbox's idle timeout. A sandbox that an SDK has made keeps its own timeout.
 */
void keep_alive_extend(struct clients *clients, const char *sandbox_id);

void keep_alive_free(struct clients *clients);

void mcp_sandboxes_add_routes(struct http_server *server, struct clients *clients);
void mcp_sandboxes_free(struct clients *clients);
void jupyter_sandboxes_add_routes(struct http_server *server, struct clients *clients);
void jupyter_sandboxes_free(struct clients *clients);

/* Forwards a request for Jupyter's API to a sandbox's server, from its path's "/api" on. */
void jupyter_forward(const struct proxy *proxy, const struct sandbox *sandbox,
                     struct http_request *request);
