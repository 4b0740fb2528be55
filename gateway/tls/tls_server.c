#include "gateway/tls/tls_server.h"

#include "gateway/tls/openssl.h"
#include "support/log.h"
#include "support/memory.h"

#include <event2/bufferevent_ssl.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/param.h>
#include <sys/stat.h>

struct tls_server {
    struct http_tls interface;
    struct tls_settings settings;
    SSL_CTX *context;
    int64_t files_changed_ns; /* when the operator's files had last changed, at the latest load */
};

/* Loading the certificate. */

static int64_t change_time_ns(const char *path)
{
    struct stat info = {0};
    stat(path, &info);
    return info.st_ctim.tv_sec * INT64_C(1000000000) + info.st_ctim.tv_nsec;
}

static int64_t files_changed_ns(const struct tls_settings *settings)
{
    return MAX(change_time_ns(settings->certificate_path), change_time_ns(settings->key_path));
}

static bool use_files(SSL_CTX *context, const struct tls_settings *settings, struct error *err)
{
    SSL_CTX_set_default_passwd_cb(context, openssl_refuse_password);
    if (!SSL_CTX_use_certificate_chain_file(context, settings->certificate_path))
        return error_set(err, ERROR_INVALID,
                         "--tls-cert: cannot read a PEM certificate from %s: %s",
                         settings->certificate_path, openssl_take_error());
    if (!SSL_CTX_use_PrivateKey_file(context, settings->key_path, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context))
        return error_set(err, ERROR_INVALID,
                         "--tls-key: %s must be the certificate's key, in PEM with no password: %s",
                         settings->key_path, openssl_take_error());

    AUTO(freep) char *preview = text_format("80-id.%s", settings->domain);
    if (X509_check_host(SSL_CTX_get0_certificate(context), preview, 0, 0, NULL) != 1)
        log_line("warning: %s is not a certificate for *.%s, so clients will refuse it for "
                 "previews; see --domain",
                 settings->certificate_path, settings->domain);
    return true;
}

static bool use_ca(SSL_CTX *context, const struct tls_settings *settings, struct error *err)
{
    AUTO(certificate_free) struct certificate issued = {0};
    if (!certificate_issue(settings->ca, settings->domain, &issued, err))
        return false;
    if (!SSL_CTX_use_cert_and_key(context, issued.x509, issued.key, NULL, 1))
        return error_set(err, ERROR_SYSTEM, "cannot use the certificate: %s", openssl_take_error());
    return true;
}

static void context_freep(SSL_CTX **context)
{
    SSL_CTX_free(*context);
}

/* Replaces the server's context, or leaves it as it is on failure. Open connections keep theirs. */
static bool load_context(struct tls_server *server, struct error *err)
{
    AUTO(context_freep) SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (context == NULL)
        return error_set(err, ERROR_SYSTEM, "cannot set up TLS: %s", openssl_take_error());
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF); /* tickets take no memory here */

    const struct tls_settings *settings = &server->settings;
    bool is_loaded;
    if (settings->ca != NULL) {
        is_loaded = use_ca(context, settings, err);
    } else {
        server->files_changed_ns = files_changed_ns(settings);
        is_loaded = use_files(context, settings, err);
    }
    if (!is_loaded)
        return false;
    SSL_CTX_free(server->context);
    server->context = context;
    context = NULL;
    return true;
}

static bool is_outdated(const struct tls_server *server)
{
    if (server->settings.ca != NULL)
        return certificate_needs_renewal(SSL_CTX_get0_certificate(server->context));
    return files_changed_ns(&server->settings) != server->files_changed_ns;
}

/* Connections. */

static struct bufferevent *accept_connection(void *arg, struct event_base *base, int fd)
{
    struct tls_server *server = arg;
    struct error err;
    if (is_outdated(server) && !load_context(server, &err))
        log_line("keeping the old certificate: %s", err.text);

    /* Unless callbacks are deferred, libevent reports the end of the input before its last bytes.
     */
    return bufferevent_openssl_socket_new(base, fd, memory_check(SSL_new(server->context)),
                                          BUFFEREVENT_SSL_ACCEPTING,
                                          BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
}

static void send_close_notify(struct bufferevent *socket)
{
    SSL_shutdown(bufferevent_openssl_get_ssl(socket));
    ERR_clear_error();
}

bool tls_server_new(struct tls_settings settings, struct tls_server **server, struct error *err)
{
    struct tls_server *made = NEW(struct tls_server);
    made->interface = (struct http_tls){
        .accept = accept_connection,
        .send_close_notify = send_close_notify,
        .arg = made,
    };
    made->settings = settings;
    if (!load_context(made, err)) {
        tls_server_free(made);
        return false;
    }
    *server = made;
    return true;
}

const struct http_tls *tls_server_interface(const struct tls_server *server)
{
    return &server->interface;
}

void tls_server_free(struct tls_server *server)
{
    if (server == NULL)
        return;
    SSL_CTX_free(server->context);
    free(server);
}
