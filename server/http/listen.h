/* Listening sockets for a host and a port. */
#pragma once

#include "support/error.h"

enum {
    LISTENERS_MAX = 8
};

struct listeners {
    int fds[LISTENERS_MAX];
    size_t count;
    int port;        /* the same for all */
    bool is_exposed; /* one is not on loopback */
};

/*
 * Listens on each address of the host; "localhost" means both loopbacks. Port 0 picks a free one.
 * `option` is the one that a message should name for the port.
 */
MUST_USE bool listeners_open(struct listeners *listeners, const char *host, int port,
                             const char *option, struct error *err);

void listeners_close(struct listeners *listeners);
