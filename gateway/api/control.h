/*
 * The gateway's control plane: the REST routes, compatible with E2B's API, by which the SDKs
 * create, list, inspect and kill sandboxes, and build templates. Every route requires the API key.
 * The parts of E2B's API that the gateway lacks answer 501. Requests to a sandbox's own server go
 * through proxy/proxy.h instead.
 */
#pragma once

#include "common/http/server.h"
#include "gateway/api/creation.h"
#include "gateway/builds/builder.h"

/* What the routes work on. The pointers are borrowed. */
struct control {
    struct sandbox_pool *pool;
    struct catalog *catalog;
    struct builder *builder;
    int max_upload_mb;   /* for the files of one COPY */
    const char *api_key; /* what clients must send as X-API-Key */

    struct creations creations; /* private to control.c; starts zeroed */
};

/* Adds the routes to the gateway's server. Borrows `control` while the server is serving. */
void control_add_routes(struct http_server *server, struct control *control);
