/* Makes the certificates of the gateway's CAs, and the ones that it shows to clients. */
#pragma once

#include "support/error.h"

#include <openssl/x509.h>

/* A certificate and its private key. It owns both. A zeroed struct is safe to free. */
struct certificate {
    X509 *x509;
    EVP_PKEY *key;
};

/*
 * Makes a CA that is valid for ten years. Its name constraints let it vouch only for `domain` and
 * the names under it, so whoever steals its key can pose as no other site. If `domain` is
 * NULL, the CA has no constraints.
 */
MUST_USE bool certificate_make_ca(const char *domain, struct certificate *ca, struct error *err);

/* Makes a server's certificate for `domain` and *.`domain`, valid for 90 days. */
MUST_USE bool certificate_issue(const struct certificate *ca, const char *domain,
                                struct certificate *issued, struct error *err);

/* Returns true if `x509` has under 30 days left. */
bool certificate_needs_renewal(const X509 *x509);

void certificate_free(struct certificate *certificate);
