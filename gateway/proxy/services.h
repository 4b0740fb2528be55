/*
 * The routes of a sandbox's own server: the interpreter and the workspace. Each needs one of the
 * sandbox's tokens, or a signed URL. Sandboxes are not trusted, so only a few known headers are
 * forwarded in either direction.
 */
#pragma once

#include "gateway/proxy/proxy.h"

/* Their handlers take a struct proxy, and stream their bodies. */
extern const struct http_route services_routes[];
