/* The sandboxes' own routes: checks a request's token, passes it in, and streams the reply back. */
#pragma once

#include "common/http/server.h"
#include "gateway/sandboxes/sandbox_pool.h"

/* Borrows the fleet. */
void relay_add_routes(struct http_server *server, struct fleet *fleet);
