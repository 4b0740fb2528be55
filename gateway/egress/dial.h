/*
 * Opens a connection from the host on a sandbox's behalf, if the sandbox's rules allow it. It looks
 * the name up, checks each address, connects, goes through any egressProxy, and may add TLS.
 *
 * Those steps block, so each dial has a thread of its own. A slow server then holds up nobody else.
 */
#pragma once

#include "gateway/egress/ruleset.h"

#include <event2/event.h>
#include <openssl/ssl.h>

struct dial_spec {
    struct event_base *base;
    struct ruleset *ruleset;
    struct destination destination; /* has a name or an address */
    bool uses_tls;                  /* to the destination's name, whose certificate is verified */
    SSL_CTX *tls_context;           /* for that, and for a proxy with TLS; otherwise may be NULL */
};

/*
 * Receives the connection, which is non-blocking and which the callback owns, and the destination
 * with its address. Or else `bio` is NULL, and `err` is ERROR_FORBIDDEN if the rules are the cause.
 * The dial is freed after this.
 */
typedef void dial_done(void *arg, BIO *bio, const struct destination *destination,
                       const struct error *err);

struct dial;

/* Takes its own references to the ruleset and the context. `done` is called from the loop. */
MUST_USE bool dial_start(struct dial_spec spec, dial_done *done, void *arg, struct dial **out,
                         struct error *err);

/* Gives up a dial whose `done` has not been called. Accepts NULL. */
void dial_cancel(struct dial *dial);
