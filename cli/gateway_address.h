/*
 * Where clients find a gateway: its listening sockets, its domain and its certificate, and the
 * variables that tell the SDKs about those. Only cellrun-gateway has this module.
 */
#pragma once

#include "cli/gateway_settings.h"
#include "common/http/listen.h"
#include "gateway/tls/authority.h"
#include "gateway/tls/tls_server.h"

/* It owns its fields, and must stay in place. A zeroed struct is safe to free. */
struct gateway_address {
    struct listeners listeners; /* bound, but not listening */
    char *url;
    char *domain_with_port;
    char *state_dir;            /* NULL if there is no home to have one in */
    struct authority authority; /* zeroed with --tls-cert */
    struct tls_server *tls;
};

/*
 * Binds the port, and prepares TLS. If the default state directory cannot be used, the CA is kept
 * in `temporary_directory`. Borrows `settings`. The caller frees *address, also after a failure.
 */
MUST_USE bool gateway_address_open(struct gateway_address *address,
                                   const struct gateway_settings *settings,
                                   const char *temporary_directory, struct error *err);

/* Prints on stdout the shell commands that point a client at the gateway, and closes it. */
void gateway_address_print(const struct gateway_address *address, const char *api_key);

/* Logs where the gateway listens, and what else must trust its CA. */
void gateway_address_log(const struct gateway_address *address);

void gateway_address_free(struct gateway_address *address);
