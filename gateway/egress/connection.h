/*
 * The TCP connections that the gateway carries for a sandbox. For each one that the firewall has
 * redirected, it finds out where the connection is meant to go. It then refuses the connection,
 * relays it to that server, or hands it to an interceptor (interceptor.h).
 */
#pragma once

#include "gateway/egress/internal.h"

/* Takes a socket that the sandbox has connected to. */
void connection_accept(struct egress *egress, int fd);

/*
 * Opens a connection with TLS to the interceptor's server. Returns a socket for the plain text, or
 * -1 with errno set. If the server cannot be reached, that socket gets an HTTP reply that says why.
 */
int connection_open_upstream(struct egress *egress, struct interceptor *interceptor);

/* Cuts the connections that the new ruleset refuses, or would send another way. */
void connections_apply_new_rules(struct egress *egress, bool has_new_proxy);

/* Returns true if a connection comes from that port of the sandbox. */
bool connections_have_port(const struct egress *egress, int port);

/* Returns true if the sandbox has a connection to the interceptor. */
bool connections_use(const struct egress *egress, const struct interceptor *interceptor);

/* Cuts the connections to and from `interceptor`, or all connections if that is NULL. */
void connections_free(struct egress *egress, const struct interceptor *interceptor);
