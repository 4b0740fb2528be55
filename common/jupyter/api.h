/*
 * Jupyter Server's REST routes for kernelspecs, kernels and sessions, over any source of kernels.
 * The server's kernels are its contexts (server/jupyter), and the gateway's are sandboxes
 * (gateway/clients). Each of those adds the routes that act on one kernel: interrupt, restart and
 * channels.
 */
#pragma once

#include "common/http/server.h"
#include "protocol/random.h"

#include <jansson.h>

#define JUPYTER_DEFAULT_KERNEL "python3"
#define JUPYTER_STOCK_KERNEL                                                                       \
    "ipykernel" /* what the kernelspec python3 is called on these routes                           \
                 */

struct jupyter_kernel {
    char id[UUID_SIZE];
    char name[128];
    char state[sizeof "restarting"];
    int connection_count;
    int64_t last_activity_unix_ms;
};

/* Receives a new kernel's id, or else an error. */
typedef void jupyter_created(void *arg, const char *id, const struct error *err);

/* `self` is the field of that name in struct jupyter_api. */
struct jupyter_backend {
    void (*list_kernelspecs)(void *self, struct list *names);
    void (*list_kernels)(void *self, struct list *ids);

    /* Returns false if there is no such kernel. */
    bool (*describe)(void *self, const char *id, struct jupyter_kernel *kernel);

    /*
     * `name` is a listed one, and `directory` may be NULL. Calls `done` once, perhaps before it
     * returns.
     */
    void (*create)(void *self, const char *name, const char *directory, jupyter_created *done,
                   void *arg);

    /* Does nothing if there is no such kernel. */
    void (*remove)(void *self, const char *id);
};

/*
 * Set the first three fields, and zero the rest. It is the argument of all of the API's handlers.
 */
struct jupyter_api {
    const struct jupyter_backend *backend;
    void *self;
    const char *token; /* borrowed; NULL if none is needed */

    int64_t started_unix_ms;
    json_t *sessions; /* see sessions.c */
};

void jupyter_api_add_routes(struct http_server *server, struct jupyter_api *api);
void jupyter_api_free(struct jupyter_api *api);

/*
 * The members of a struct http_api, by which further routes get Jupyter's tokens, origins and
 * errors.
 */
#define JUPYTER_API_HOOKS                                                                          \
    .refuse = jupyter_refuse, .authorize = jupyter_defer_authorization,                            \
    .accepts_origin = jupyter_accepts_origin, .check_head = jupyter_check_token

void jupyter_refuse(struct http_request *request, const struct error *err);
bool jupyter_defer_authorization(const struct http_request *request, const char *token,
                                 struct error *err);
bool jupyter_accepts_origin(void *api, const struct http_request *request);
MUST_USE http_handler jupyter_check_token;

/* Fails with ERROR_NOT_FOUND if there is no such kernel. */
MUST_USE bool jupyter_find_kernel(const struct jupyter_api *api, const char *id,
                                  struct jupyter_kernel *kernel, struct error *err);

/* Answers with a kernel's model, or with a 404. */
void jupyter_reply_kernel(const struct jupyter_api *api, struct http_request *request, int status,
                          const char *id);
