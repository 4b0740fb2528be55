/*
 * Gives a sandbox access to the internet. For each sandbox, a slirp4netns process adds a TAP
 * interface to the sandbox's network namespace, and relays its traffic through ordinary sockets of
 * the host. Routes (routes.h) then block the host itself and the private networks. The sandbox has
 * no capabilities, so it cannot change those routes.
 *
 * sandboxes/sandbox.c hands a sandbox to no client before its network is open.
 */
#pragma once

#include "common/process/reaper.h"
#include "gateway/network/resolver.h"
#include "gateway/network/routes.h"

/* The address, inside a sandbox, at which slirp4netns forwards DNS to the host's resolver. */
#define NETWORK_DNS_ADDRESS "10.0.2.3"
#define NETWORK_DNS_IPV4 IPV4_ADDRESS(10, 0, 2, 3)

/*
 * Returns the path of slirp4netns, which the caller frees. If this machine cannot give sandboxes a
 * network, returns NULL and sets *why_not to a static phrase for the log.
 */
char *network_find_slirp4netns(const char **why_not);

/* What one sandbox's network is made from. The pointers are borrowed until network_free. */
struct network_spec {
    pid_t pid; /* any process in the network namespace that is to be connected */
    const struct ipv4_range *allowed_ranges; /* exceptions to the blocked addresses */
    size_t allowed_range_count;

    const char *slirp4netns_path;
    struct resolver *resolver;
    struct event_base *base;
    struct reaper *reaper;
};

struct network;

/* These are called from the event loop, and may free the network. */
struct network_observer {
    /* network_open has finished. `err` is NULL after a success. */
    void (*opened)(void *arg, const struct error *err);

    /* slirp4netns has died after it had made the interface. No other callback follows. */
    void (*lost)(void *arg, const struct error *why);
};

/*
 * Starts slirp4netns and adds the routes. Unless this call fails, `opened` or `lost` follows.
 * Borrows `observer`. The caller frees *out with network_free, even after a failure.
 */
MUST_USE bool network_open(struct network_spec spec, const struct network_observer *observer,
                           void *arg, struct network **out, struct error *err);

/* Returns true if slirp4netns has died or is dying, even if `lost` has not been called yet. */
bool network_is_lost(const struct network *network);

/* Kills slirp4netns and frees the network. No callback follows. Accepts NULL. */
void network_free(struct network *network);
