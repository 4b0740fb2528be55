/*
 * The gateway's own CA, which is kept in the state directory under tls/DOMAIN:
 *
 *     ca-key.pem   the CA's private key, and then its certificate
 *     ca.pem       the certificate alone, for a browser or for another machine
 *     bundle.pem   the certificate, and then the system's roots
 *     bundle-*.pem the same, and then the roots that the gateway's environment names
 */
#pragma once

#include "gateway/tls/certificate.h"

/* It owns its fields. A zeroed struct is safe to free. */
struct authority {
    struct certificate ca;
    char *certificate_path;
    char *bundle_path;
};

/*
 * Loads the CA of `domain`, or makes one if there is none or it is about to expire. Brings the two
 * public files up to date. The caller frees *authority, also after a failure.
 */
MUST_USE bool authority_open(const char *state_dir, const char *domain, struct authority *authority,
                             struct error *err);

void authority_free(struct authority *authority);
