/*
 * Takes a request from its head to its handler: checks the origin, the token, the route and the
 * size, collects the body unless the route streams it, and sends any refusal. Private to
 * common/http.
 */
#pragma once

#include "common/http/route.h"

/* Borrows `settings` until the request has been answered, or its connection has closed. */
void dispatch_request(const struct http_settings *settings, const struct router *router,
                      struct http_request *request);

/* The same for a virtual host's router. Of the guard's checks, only that of the Host applies. */
void dispatch_to_virtual_host(const struct http_settings *settings, const struct router *router,
                              struct http_request *request);
