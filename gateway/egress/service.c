#include "gateway/egress/service.h"

#include "gateway/egress/trust_files.h"
#include "gateway/tls/openssl.h"
#include "gateway/tls/roots.h"
#include "support/memory.h"

/* The CA. */

static bool make_ca(struct egress_service *service, struct error *err)
{
    if (service->ca.x509 != NULL || certificate_make_ca(NULL, &service->ca, err))
        return true;
    certificate_free(&service->ca);
    return false;
}

bool egress_service_issue(struct egress_service *service, const char *name,
                          struct certificate *issued, struct error *err)
{
    return make_ca(service, err) && certificate_issue(&service->ca, name, issued, err);
}

bool egress_service_write_roots(struct egress_service *service, const char *etc_directory,
                                struct error *err)
{
    return make_ca(service, err) && trust_files_write(etc_directory, service->ca.x509, err);
}

/* TLS. */

/* The modes are those that relay.h needs. */
static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = memory_check(SSL_CTX_new(method));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context,
                        SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

BIO *egress_service_accept_tls(struct egress_service *service,
                               const struct certificate *certificate, BIO *socket)
{
    if (service->server_context == NULL)
        service->server_context = make_context(TLS_server_method());
    BIO *layer = memory_check(BIO_new_ssl(service->server_context, false));
    SSL *ssl;
    BIO_get_ssl(layer, &ssl);
    SSL_use_cert_and_key(ssl, certificate->x509, certificate->key, NULL, 1);
    return BIO_push(layer, socket);
}

SSL_CTX *egress_service_client_context(struct egress_service *service)
{
    if (service->client_context != NULL)
        return service->client_context;
    AUTO(bio_freep) BIO *roots = memory_check(BIO_new(BIO_s_mem()));
    roots_add_all_of_host(roots);
    service->client_context = make_context(TLS_client_method());
    SSL_CTX_set_cert_store(service->client_context, roots_make_store(bio_span(roots)));
    SSL_CTX_set_verify(service->client_context, SSL_VERIFY_PEER, NULL);
    return service->client_context;
}

void egress_service_free(struct egress_service *service)
{
    greeting_parser_free(&service->greeting_parser);
    certificate_free(&service->ca);
    SSL_CTX_free(service->server_context);
    SSL_CTX_free(service->client_context);
}
