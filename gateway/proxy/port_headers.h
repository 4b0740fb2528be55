/*
 * The headers that pass between a client and a program on a sandbox's port. The program is not
 * trusted: it must learn none of our secrets, and must affect no origin but its own.
 */
#pragma once

#include "gateway/proxy/forward.h"
#include "gateway/proxy/proxy.h"

/* Adds to `headers` all that the program gets, other than Host and the body's framing. */
void port_headers_of_request(const struct proxy *proxy, const struct sandbox *sandbox,
                             const struct http_request *request, struct http_headers *headers);

/* Copies the headers of a response on a preview's own origin. Cookies lose their Domain. */
response_header_copier port_headers_copy_for_preview;

/* Copies the headers of a response on the gateway's origin, but none that a browser would keep. */
response_header_copier port_headers_copy_for_own_origin;

/* Returns a Set-Cookie value without its Domain attributes. The caller frees it. */
char *port_headers_strip_cookie_domain(const char *cookie);
