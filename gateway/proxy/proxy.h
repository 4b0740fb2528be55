/*
 * The reverse proxy in front of the sandboxes. A request names a sandbox and one of its ports,
 * either in a preview's host name (address.h) or in headers. The ports of the interpreter and the
 * workspace lead to the sandbox's own server (services.h), and all others to the user's programs
 * (ports.h). A request for a sandbox that does not exist gets a 502, as in E2B's cloud. So does one
 * for a paused sandbox, unless that has auto-resume (targets.h).
 */
#pragma once

#include "common/http/server.h"
#include "gateway/pausing/lifecycle.h"

/* What the proxy works on. The pointers are borrowed. */
struct proxy {
    const struct sandbox_pool *pool;
    struct lifecycle *lifecycle;
    const char *domain;  /* of previews, without a port */
    const char *api_key; /* must never reach a sandbox */
};

/* Adds the proxy's routes to the gateway's server. Borrows `proxy` while the server is serving. */
void proxy_add_routes(struct http_server *server, struct proxy *proxy);
