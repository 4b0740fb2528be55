/*
 * A sandbox's way out: slirp4netns, and routes that close the host and its private networks. The
 * sandbox has no capabilities, so it cannot change them.
 */
#pragma once

#include "gateway/isolation/host.h"
#include "gateway/templates/template.h"

/* Where slirp4netns passes queries on to the host's resolver. */
#define NETWORK_DNS_ADDRESS "10.0.2.3"

struct network;

/* Called from the loop. `err` is NULL after a success. May free the network. */
typedef void network_done(void *arg, const struct error *err);

/*
 * For the namespace that `pid` is in.
 * Borrows premises and blueprint. Free *out, also on failure.
 */
MUST_USE bool network_open(struct premises *premises, const struct blueprint *blueprint, pid_t pid,
                           network_done *opened, void *arg, struct network **out,
                           struct error *err);

/*
 * After it has opened. False if it is cut already;
 * else `cut` follows when its interface is gone.
 */
bool network_cut(struct network *network, network_done *cut);

/* Takes NULL too. */
void network_free(struct network *network);
