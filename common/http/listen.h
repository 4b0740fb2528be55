/* The listening sockets of one port: one for each address of a host name. */
#pragma once

#include "support/error.h"

enum {
    LISTENERS_MAX = 8
};

struct listeners {
    int fds[LISTENERS_MAX];
    size_t count;
    int port;        /* all the sockets have the same port */
    bool is_exposed; /* some socket can be reached from other machines */
};

/*
 * Binds each address of `host`; "localhost" means both loopback addresses. Port 0 picks a free
 * port. `option` is the flag that sets the port, for error messages.
 */
MUST_USE bool listeners_bind(struct listeners *listeners, const char *host, int port,
                             const char *option, struct error *err);

/* Starts listening. Clients can then connect, and wait in the backlog until they are accepted. */
MUST_USE bool listeners_listen(const struct listeners *listeners, struct error *err);

/* Takes over a socket that is already listening. Any but a Unix socket counts as exposed. */
MUST_USE bool listeners_adopt(struct listeners *listeners, int fd, struct error *err);

/* Returns a URL such as http://localhost:3000. The caller frees it. */
char *listeners_url(const struct listeners *listeners, const char *host);

void listeners_close(struct listeners *listeners);
