/*
 * Turns a ruleset into nftables rules for a sandbox's network namespace. They decide by address
 * alone. What needs more than that is redirected to the gateway's sockets on the sandbox's
 * loopback: DNS under an allow-list, and the TCP connections that connection.h handles.
 */
#pragma once

#include "gateway/egress/ruleset.h"
#include "support/buffer.h"

/* The ports of the gateway's sockets. */
struct firewall_ports {
    int tcp;
    int dns;
};

/* Appends the batch to send on a NETLINK_NETFILTER socket. */
void firewall_build(const struct ruleset *ruleset, struct firewall_ports ports,
                    struct buffer *batch);

/* Returns true if the rules let a TCP connection to that address go out through slirp4netns. */
bool firewall_allows_direct_tcp(const struct ruleset *ruleset, in_addr_t address);
