/*
 * Sets a rule's headers on a sandbox's HTTPS requests to one name. An interceptor is a reverse
 * proxy: an HTTP server for the sandbox, and an HTTP client for the real server. Both speak plain
 * text over socket pairs, and connection.c adds TLS on either side. The client keeps connections
 * open, so a sandbox's new connection seldom costs two handshakes.
 */
#pragma once

#include "gateway/egress/internal.h"

/*
 * Finds or makes the interceptor of a name, and sets *fd to a new socket whose requests it serves.
 * The egress owns the interceptor.
 */
MUST_USE bool interceptor_accept(struct egress *egress, const char *name,
                                 struct interceptor **interceptor, int *fd, struct error *err);

/* Puts TLS with the name's certificate on top of `socket`, and returns the chain. */
BIO *interceptor_add_tls(const struct interceptor *interceptor, BIO *socket);

const char *interceptor_name(const struct interceptor *interceptor);

/* Frees the interceptors whose names the new ruleset has no rule for, or does not allow. */
void interceptors_apply_new_rules(struct egress *egress);

void interceptors_free(struct egress *egress);
