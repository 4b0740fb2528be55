/*
 * What the egress of all sandboxes shares: the secrets, and the two sides of intercepted TLS. The
 * CA for interception exists only in memory, and only sandboxes trust it. Nothing is made before it
 * is needed.
 */
#pragma once

#include "gateway/egress/greeting.h"
#include "gateway/tls/certificate.h"
#include "support/buffer.h"

#include <event2/event.h>
#include <openssl/ssl.h>

/* Appends `text`, with each secret's value in place of its placeholder. */
typedef bool secret_filler(void *arg, const char *text, struct buffer *filled, struct error *err);

/* The owner sets the first three fields, and zeroes the rest. */
struct egress_service {
    struct event_base *base;
    secret_filler *fill_secrets;
    void *arg;

    /* Private to connection.c. */
    struct greeting_parser greeting_parser;
    int connection_count;

    /* Private to service.c. */
    struct certificate ca;
    SSL_CTX *server_context;
    SSL_CTX *client_context;
};

/* Writes the files of templates/trust.h in a template's /etc, unless they are there. */
MUST_USE bool egress_service_write_roots(struct egress_service *service, const char *etc_directory,
                                         struct error *err);

/* Makes a certificate for the name, which sandboxes trust. */
MUST_USE bool egress_service_issue(struct egress_service *service, const char *name,
                                   struct certificate *issued, struct error *err);

/* Puts the server's side of TLS on top of `socket`, and returns the chain, which owns `socket`. */
BIO *egress_service_accept_tls(struct egress_service *service,
                               const struct certificate *certificate, BIO *socket);

/* Returns the context for connections to servers, which trusts what the host trusts. */
SSL_CTX *egress_service_client_context(struct egress_service *service);

void egress_service_free(struct egress_service *service);
