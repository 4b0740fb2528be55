/* The interpreter's HTTP API; docs/openapi.yaml describes it. */
#pragma once

#include "common/http/server.h"
#include "server/contexts/registry.h"

/* Borrows the registry. */
void interpreter_add_routes(struct http_server *server, struct registry *registry);
