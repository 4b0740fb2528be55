/* The control plane: the calls by which the SDKs create, find and kill sandboxes. */
#pragma once

#include "common/http/server.h"
#include "gateway/sandboxes/sandbox_pool.h"

/* Borrows what it points to. */
struct control {
    struct fleet *fleet;
    const struct blueprints *blueprints;
    const char *api_key;
};

/* Borrows the control. */
void control_add_routes(struct http_server *server, struct control *control);
