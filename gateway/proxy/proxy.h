/*
 * The reverse proxy in front of the sandboxes. The SDKs send every request for a sandbox (cells,
 * commands, files) to the gateway, and name the sandbox in a header or by a signed URL. The proxy
 * checks that sandbox's token, forwards the request to the server inside, and streams both
 * bodies. A request for a sandbox that does not exist gets a 502, as in E2B's cloud.
 *
 * Sandboxes are not trusted, so only a few known headers are forwarded in either direction.
 */
#pragma once

#include "common/http/server.h"
#include "gateway/sandboxes/sandbox_pool.h"

/* Adds the proxy's routes to the gateway's server. Borrows `pool` while the server is serving. */
void proxy_add_routes(struct http_server *server, struct sandbox_pool *pool);
