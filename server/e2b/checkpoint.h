/* The server's side of protocol/e2b/checkpoint.h. */
#pragma once

#include "common/http/server.h"
#include "server/contexts/registry.h"

/* Borrows `registry`. */
void checkpoint_add_routes(struct http_server *server, struct registry *registry);
