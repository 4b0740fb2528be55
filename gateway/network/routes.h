/*
 * The routes that act as a sandbox's firewall. slirp4netns gives the sandbox a default route to
 * everywhere; these more specific routes reject the host's own addresses and the private networks.
 * They cover only IPv4, because sandboxes get no IPv6. network.c builds the routes in the gateway,
 * and applies them inside the sandbox's network namespace.
 */
#pragma once

#include "gateway/network/ipv4.h"
#include "support/error.h"

/* The subnet that slirp4netns sets up on the sandbox's interface. */
extern const struct ipv4_range routes_own_subnet;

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

/* Returns true if a sandbox with these routes can send to that address outside it. */
bool routes_allow(const struct routes *routes, in_addr_t address);

/*
 * Adds the routes to the calling thread's network namespace. On failure, errno says why.
 */
MUST_USE bool routes_apply(const struct routes *routes);

void routes_free(struct routes *routes);
