#include "gateway/egress/dial.h"

#include "gateway/egress/socks.h"
#include "gateway/network/routes.h"
#include "gateway/tls/openssl.h"
#include "gateway/tls/roots.h"
#include "support/memory.h"
#include "support/scoped.h"
#include "support/url.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>

enum {
    STEP_TIMEOUT_S = 20, /* for connecting to one address, and for each reply in a handshake */
    KEEPALIVE_IDLE_S = 60,
    MAX_ADDRESSES = 8,
    STACK_SIZE = 512 * 1024,
};

struct dial {
    atomic_int reference_count; /* the loop has one, and the thread has one */
    struct dial_spec spec;
    int finished_fd; /* an eventfd */

    /* Only the loop uses these. */
    struct event *finished;
    dial_done *done;
    void *arg;

    /* The thread sets these, and then has_finished. */
    BIO *bio;
    bool has_succeeded;
    struct error failure;
    atomic_bool has_finished;
};

struct addresses {
    in_addr_t items[MAX_ADDRESSES];
    size_t count;
};

/* Choosing addresses. */

static bool resolve(const struct destination *destination, struct addresses *found,
                    struct error *err)
{
    if (destination->name[0] == '\0') {
        found->items[found->count++] = destination->address;
        return true;
    }
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *list;
    int status = getaddrinfo(destination->name, NULL, &hints, &list);
    if (status != 0)
        return error_set(err, ERROR_UNAVAILABLE, "the host cannot resolve the name: %s",
                         gai_strerror(status));
    for (const struct addrinfo *each = list; each != NULL && found->count < MAX_ADDRESSES;
         each = each->ai_next)
        found->items[found->count++] =
            ntohl(((const struct sockaddr_in *)each->ai_addr)->sin_addr.s_addr);
    freeaddrinfo(list);
    return true;
}

/* A proxy is the client's own choice, so only the template's policy applies to it. */
static bool check_address(const struct ruleset *ruleset, const struct routes *routes,
                          const struct destination *destination, bool is_proxy, struct error *err)
{
    const struct parsed_policy *template = &ruleset->policies[RULESET_TEMPLATE];
    bool is_templates_proxy = is_proxy && json_object_get(template->json, "egressProxy") != NULL;
    char address[INET_ADDRSTRLEN];
    if (!routes_allow(routes, destination->address))
        return error_set(err, ERROR_FORBIDDEN,
                         "%s is the host's address or a private one, and is not in the template's "
                         "allowed_networks",
                         ipv4_format(destination->address, address));
    if (!is_templates_proxy && !ruleset_policy_allows(template, destination))
        return error_set(err, ERROR_FORBIDDEN, "the template's network rules do not allow it");
    if (!is_proxy && !ruleset_allows(ruleset, destination))
        return error_set(err, ERROR_FORBIDDEN, "the sandbox's network rules do not allow it");
    return true;
}

/* Removes the addresses that the sandbox may not reach. Fails if none is left. */
static bool keep_allowed(const struct ruleset *ruleset, struct destination destination,
                         bool is_proxy, struct addresses *addresses, struct error *err)
{
    AUTO(routes_free) struct routes routes = {0};
    if (!routes_build(ruleset->opened_ranges.items, ruleset->opened_ranges.count, &routes, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++) {
        destination.address = addresses->items[i];
        if (check_address(ruleset, &routes, &destination, is_proxy, err))
            addresses->items[kept++] = destination.address;
    }
    addresses->count = kept;
    return kept > 0;
}

/* Connecting. */

/* Returns a blocking socket, or -1 with errno set. */
static int connect_to(in_addr_t address, int port)
{
    const struct timeval timeout = {.tv_sec = STEP_TIMEOUT_S};
    const struct sockaddr_in target = ipv4_socket_address(address, port);
    AUTO(closep) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* The program's own keep-alive probes end at the gateway. */
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_S}, sizeof(int));
    if (connect(fd, (const struct sockaddr *)&target, sizeof target) == 0)
        return take_fd(&fd);
    errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
    return -1;
}

/* Sets dial->bio, and the destination's address. */
static bool open_socket(struct dial *dial, struct destination *destination, bool is_proxy,
                        struct error *err)
{
    struct addresses addresses = {0};
    if (!resolve(destination, &addresses, err) ||
        !keep_allowed(dial->spec.ruleset, *destination, is_proxy, &addresses, err))
        return false;
    for (size_t i = 0; i < addresses.count; i++) {
        destination->address = addresses.items[i];
        int fd = connect_to(destination->address, destination->port);
        if (fd >= 0) {
            dial->bio = memory_check(BIO_new_socket(fd, BIO_CLOSE));
            return true;
        }
    }
    return error_set(err, ERROR_UNAVAILABLE, "%s", strerror(errno));
}

/* Puts TLS on top of dial->bio. `roots` is in PEM, or NULL for those of the context. */
static bool add_tls(struct dial *dial, const char *name, const char *roots, struct error *err)
{
    BIO *layer = memory_check(BIO_new_ssl(dial->spec.tls_context, true));
    dial->bio = BIO_push(layer, dial->bio);
    SSL *ssl;
    BIO_get_ssl(layer, &ssl);
    if (roots != NULL)
        SSL_set0_verify_cert_store(ssl, roots_make_store(span_of(roots)));
    if (policy_is_name(name))
        SSL_set_tlsext_host_name(ssl, name);
    if (SSL_set1_host(ssl, name) && BIO_do_handshake(layer) == 1)
        return true;
    long verdict = SSL_get_verify_result(ssl);
    if (verdict != X509_V_OK)
        return error_set(err, ERROR_UNAVAILABLE, "its certificate is not valid: %s",
                         X509_verify_cert_error_string(verdict));
    return error_set(err, ERROR_UNAVAILABLE, "the TLS handshake has failed: %s",
                     openssl_take_error());
}

static bool open_proxy(struct dial *dial, const json_t *settings, struct error *err)
{
    const char *authority = json_string_value(json_object_get(settings, "address"));
    AUTO(freep) char *host = url_host_name(authority);
    struct destination proxy = {.port = policy_port_of(authority)};
    struct ipv4_range literal;
    if (ipv4_range_parse(host, &literal))
        proxy.address = literal.address;
    else
        snprintf(proxy.name, sizeof proxy.name, "%s", host);
    if (!open_socket(dial, &proxy, true, err))
        return false;

    const json_t *tls = json_object_get(settings, "tls");
    const char *server_name = json_string_value(json_object_get(tls, "serverName"));
    return tls == NULL || add_tls(dial, server_name != NULL ? server_name : host,
                                  json_string_value(json_object_get(tls, "caCert")), err);
}

/*
 * Checks the destination as for a direct connection, and sets the address to ask the proxy for.
 * Leaves the address 0, so that the proxy gets the name, if the rules allow the name itself and
 * the host either cannot resolve it or finds only allowed addresses.
 */
static bool choose_proxied_destination(const struct ruleset *ruleset,
                                       struct destination *destination, struct error *err)
{
    bool is_allowed_by_name = destination->name[0] != '\0' && ruleset_allows(ruleset, destination);
    struct addresses addresses = {0};
    if (!resolve(destination, &addresses, err))
        return is_allowed_by_name;

    size_t found_count = addresses.count;
    if (!keep_allowed(ruleset, *destination, false, &addresses, err))
        return false;

    /* A full list may have been cut short, and so may lack an address that is blocked. */
    bool may_have_blocked_address = addresses.count < found_count || found_count == MAX_ADDRESSES;
    if (!is_allowed_by_name || may_have_blocked_address)
        destination->address = addresses.items[0];
    return true;
}

static bool connect_through_proxy(struct dial *dial, const json_t *settings, struct error *err)
{
    struct destination *destination = &dial->spec.destination;
    if (!choose_proxied_destination(dial->spec.ruleset, destination, err))
        return false;
    if (!open_proxy(dial, settings, err) || !socks_connect(dial->bio, settings, destination, err))
        return error_wrap(err, "the egressProxy");
    return true;
}

static bool open_connection(struct dial *dial, struct error *err)
{
    struct dial_spec *spec = &dial->spec;
    const json_t *proxy = ruleset_proxy(spec->ruleset);
    if (proxy != NULL ? !connect_through_proxy(dial, proxy, err)
                      : !open_socket(dial, &spec->destination, false, err))
        return false;
    if (spec->uses_tls && !add_tls(dial, spec->destination.name, NULL, err))
        return false;
    evutil_make_socket_nonblocking((int)BIO_get_fd(dial->bio, NULL));
    return true;
}

/* The thread, and the loop's side. */

static void release(struct dial *dial)
{
    if (--dial->reference_count > 0)
        return;
    BIO_free_all(dial->bio);
    ERR_clear_error();
    SSL_CTX_free(dial->spec.tls_context);
    ruleset_release(dial->spec.ruleset);
    close(dial->finished_fd);
    free(dial);
}

static void *run_thread(void *arg)
{
    struct dial *dial = arg;
    dial->has_succeeded = open_connection(dial, &dial->failure);
    dial->has_finished = true;
    eventfd_write(dial->finished_fd, 1);
    release(dial);
    return NULL;
}

void dial_cancel(struct dial *dial)
{
    if (dial == NULL)
        return;
    event_free(dial->finished);
    release(dial);
}

static void on_finished(evutil_socket_t fd, short what, void *arg)
{
    struct dial *dial = arg;
    if (dial->has_finished && dial->has_succeeded) {
        BIO *bio = dial->bio;
        dial->bio = NULL;
        dial->done(dial->arg, bio, &dial->spec.destination, NULL);
    } else {
        dial->done(dial->arg, NULL, &dial->spec.destination, &dial->failure);
    }
    dial_cancel(dial);
}

/* Returns 0, or the error's number. */
static int start_thread(struct dial *dial)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    BLOCK_SIGNALS();
    int errnum = pthread_create(&(pthread_t){0}, &attributes, run_thread, dial);
    pthread_attr_destroy(&attributes);
    return errnum;
}

bool dial_start(struct dial_spec spec, dial_done *done, void *arg, struct dial **out,
                struct error *err)
{
    int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "the gateway cannot open another connection");
    struct dial *dial = NEW(struct dial);
    *dial = (struct dial){
        .reference_count = 2, .spec = spec, .finished_fd = fd, .done = done, .arg = arg};
    ruleset_retain(spec.ruleset);
    if (spec.tls_context != NULL)
        SSL_CTX_up_ref(spec.tls_context);
    dial->finished = memory_check(event_new(spec.base, fd, EV_READ, on_finished, dial));
    event_add(dial->finished, NULL);
    int errnum = start_thread(dial);
    if (errnum != 0) {
        dial->reference_count = 1;
        dial_cancel(dial);
        return error_set(err, ERROR_UNAVAILABLE, "the gateway cannot start a thread: %s",
                         strerror(errnum));
    }
    *out = dial;
    return true;
}
