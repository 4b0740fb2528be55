/*
 * The gateway's side of TLS, for its HTTP server. The certificate is either the operator's, or one
 * that the gateway's own CA issues. It is renewed while the gateway runs, since a restart would end
 * every sandbox.
 */
#pragma once

#include "common/http/tls.h"
#include "gateway/tls/certificate.h"

/* Has either `ca`, or the two paths. The pointers are borrowed for the life of the TLS server. */
struct tls_settings {
    const char *domain;
    const struct certificate *ca;
    const char *certificate_path; /* PEM, with any intermediates; read again when it changes */
    const char *key_path;
};

struct tls_server;

MUST_USE bool tls_server_new(struct tls_settings settings, struct tls_server **server,
                             struct error *err);

/* Returns the functions for struct http_settings, which last as long as `server`. */
const struct http_tls *tls_server_interface(const struct tls_server *server);

/* Accepts NULL. */
void tls_server_free(struct tls_server *server);
