/* The client's side of SOCKS5 (RFC 1928), with a user name and a password (RFC 1929). */
#pragma once

#include "gateway/egress/ruleset.h"

#include <openssl/bio.h>

/*
 * Asks the proxy at the other end of the blocking `bio` to connect to the destination: to its
 * address if it has one, and else to its name. `settings` is a policy's egressProxy.
 */
MUST_USE bool socks_connect(BIO *bio, const json_t *settings, const struct destination *destination,
                            struct error *err);
