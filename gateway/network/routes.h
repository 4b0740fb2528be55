/*
 * The routes that act as a sandbox's firewall. slirp4netns gives the sandbox a default route to
 * everywhere; these more specific routes reject the host's own addresses and the private networks.
 * They cover only IPv4, because sandboxes get no IPv6. network.c builds the routes in the gateway,
 * and applies them in a child that has entered the sandbox's network namespace.
 */
#pragma once

#include "support/error.h"

#include <netinet/in.h>

/* A block of IPv4 addresses, such as 10.1.0.0/16. Both fields are in host byte order. */
struct ipv4_range {
    in_addr_t address; /* the first of the block */
    in_addr_t mask;
};

struct route {
    struct ipv4_range destination;
    bool is_allowed; /* whether packets go to slirp4netns, or are rejected */
};

/* A list of routes. A zeroed struct is an empty list. */
struct routes {
    struct route *items;
    size_t count;
};

/*
 * Fills `routes` so that they block the private networks and the addresses that the host has at
 * this moment, except for the `allowed` ranges. The host's loopback is blocked whatever `allowed`
 * says. Fails if the host's addresses cannot be listed. The caller frees with routes_free.
 */
MUST_USE bool routes_build(const struct ipv4_range *allowed, size_t allowed_count,
                           struct routes *routes, struct error *err);

/*
 * Adds the routes to the calling thread's network namespace. It makes only system calls, so it is
 * safe in a forked child. On failure, errno says why.
 */
MUST_USE bool routes_apply(const struct routes *routes);

void routes_free(struct routes *routes);
