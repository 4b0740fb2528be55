/* Where an HTTP client (client.h) connects to: a TCP address from a URL, or a Unix socket. */
#pragma once

#include "support/error.h"

#include <sys/socket.h>

/* It owns its strings. A zeroed endpoint is safe to free. */
struct endpoint {
    char *authority; /* HOST:PORT, for the Host header and for messages; NULL if it is not set */
    char *prefix;    /* the URL's path without a final slash; it goes before every target */
    struct sockaddr_storage address;
    socklen_t address_size;
};

/*
 * Parses an http:// URL, in which the scheme may be left out, and resolves its host. That may block
 * on DNS, so call it at start-up. The caller frees *endpoint, also after a failure.
 */
MUST_USE bool endpoint_parse(const char *url, struct endpoint *endpoint, struct error *err);

/* Returns the endpoint of a Unix socket. `path` must be shorter than 108 bytes. */
struct endpoint endpoint_of_unix_socket(const char *path);

void endpoint_free(struct endpoint *endpoint);
