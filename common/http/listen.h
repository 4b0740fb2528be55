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
 * Binds each address of the host; "localhost" means both loopbacks. Port 0 picks a free one.
 * `option` is the one that a message should name for the port.
 */
MUST_USE bool listeners_bind(struct listeners *listeners, const char *host, int port,
                             const char *option, struct error *err);

/* From now on, clients can connect, and wait to be accepted. */
MUST_USE bool listeners_listen(const struct listeners *listeners, struct error *err);

/* Takes a socket that listens already. Any kind but a Unix one counts as exposed. */
MUST_USE bool listeners_adopt(struct listeners *listeners, int fd, struct error *err);

/* Such as http://localhost:3000. The caller frees it. */
char *listeners_url(const struct listeners *listeners, const char *host);

void listeners_close(struct listeners *listeners);
