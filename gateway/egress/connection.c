#include "gateway/egress/connection.h"

#include "common/http/head.h"
#include "gateway/egress/dial.h"
#include "gateway/egress/greeting.h"
#include "gateway/egress/interceptor.h"
#include "gateway/egress/relay.h"
#include "support/memory.h"

#include <linux/netfilter_ipv4.h>

enum {
    MAX_CONNECTIONS = 512, /* from one sandbox */
    DESCRIPTORS_PER_CONNECTION = 3,
    GREETING_WAIT_S = 2, /* after which the server is taken to be the one that speaks first */
};

/* Only one of greeting_ready, dial and relay is set at a time, in that order. */
struct connection {
    struct egress *egress;
    LIST_ENTRY(connection) link;
    int fd; /* the client's socket, until the relay takes it */

    int source_port;          /* in the sandbox; 0 if the client is an interceptor */
    struct destination asked; /* has a name if our DNS has given out the address */
    struct greeting greeting;
    struct destination destination;  /* where the gateway connects to */
    struct interceptor *interceptor; /* that it goes to or comes from; may be NULL */

    struct event *greeting_ready;
    struct dial *dial;
    struct relay *relay;
};

static struct connection *connection_new(struct egress *egress, int fd)
{
    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){.egress = egress, .fd = fd};
    LIST_INSERT_HEAD(&egress->connections, connection, link);
    egress->spec.service->connection_count++;
    return connection;
}

static void connection_free(void *arg)
{
    struct connection *connection = arg;
    LIST_REMOVE(connection, link);
    connection->egress->spec.service->connection_count--;
    if (connection->source_port != 0)
        connection->egress->connection_count--;
    if (connection->greeting_ready != NULL)
        event_free(connection->greeting_ready);
    dial_cancel(connection->dial);
    relay_free(connection->relay);
    if (connection->fd >= 0)
        relay_reset_socket(connection->fd);
    closep(&connection->fd);
    free(connection);
}

/* Refusing. */

/* Appends what tells the client of a failure in its own protocol, if we know that. */
static void write_refusal(enum greeting_protocol protocol, bool is_forbidden, const char *message,
                          struct buffer *out)
{
    int status = is_forbidden ? HTTP_STATUS_FORBIDDEN : HTTP_STATUS_BAD_GATEWAY;
    const uint8_t alert[] = {SSL3_RT_ALERT,
                             3,
                             3,
                             0,
                             2,
                             SSL3_AL_FATAL,
                             is_forbidden ? TLS1_AD_ACCESS_DENIED : TLS1_AD_INTERNAL_ERROR};
    if (protocol == GREETING_TLS)
        buffer_add(out, alert, sizeof alert);
    else if (protocol == GREETING_HTTP)
        buffer_printf(out,
                      "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: "
                      "%zu\r\nConnection: close\r\n\r\n%s\n",
                      status, http_status_phrase(status), strlen(message) + 1, message);
}

/* Closing a socket with unread input would reset it, and the client could miss the reply. */
static void send_and_close(int *fd, struct span reply)
{
    char unread[GREETING_MAX_SIZE];
    (void)!recv(*fd, unread, sizeof unread, 0);
    send(*fd, reply.data, reply.size, MSG_NOSIGNAL);
    closep(fd);
}

/* Tells the client and the sandbox's log why, and frees the connection. */
static void refuse(struct connection *connection, const struct error *why)
{
    struct destination shown = connection->asked;
    if (connection->greeting.name[0] != '\0')
        memcpy(shown.name, connection->greeting.name, sizeof shown.name);
    AUTO(freep) char *where = destination_format(&shown);
    bool is_forbidden = why->kind == ERROR_FORBIDDEN;
    AUTO(freep)
    char *message = text_format("%s to %s: %s", is_forbidden ? "Refused TCP" : "Cannot connect",
                                where, why->text);
    egress_report(connection->egress, "%s", message);

    AUTO(buffer_free) struct buffer reply = {0};
    write_refusal(connection->greeting.protocol, is_forbidden, message, &reply);
    if (reply.size > 0)
        send_and_close(&connection->fd, buffer_span(&reply));
    connection_free(connection);
}

/* Connecting. */

static BIO *socket_bio(int *fd)
{
    return memory_check(BIO_new_socket(take_fd(fd), BIO_CLOSE));
}

static void start_relay(struct connection *connection, BIO *client, BIO *server)
{
    connection->relay = relay_start(connection->egress->spec.service->base, client, server,
                                    connection_free, connection);
}

static void on_dialed(void *arg, BIO *server, const struct destination *destination,
                      const struct error *err)
{
    struct connection *connection = arg;
    connection->dial = NULL;
    if (err != NULL) {
        refuse(connection, err);
        return;
    }
    connection->destination = *destination;
    start_relay(connection, socket_bio(&connection->fd), server);
}

static bool start_dial(struct connection *connection, struct error *err)
{
    const struct egress *egress = connection->egress;
    struct dial_spec spec = {
        .base = egress->spec.service->base,
        .ruleset = egress->ruleset,
        .destination = connection->destination,
        .uses_tls = connection->interceptor != NULL,
    };
    if (spec.uses_tls || json_object_get(ruleset_proxy(egress->ruleset), "tls") != NULL)
        spec.tls_context = egress_service_client_context(egress->spec.service);
    return dial_start(spec, on_dialed, connection, &connection->dial, err);
}

static bool intercept(struct connection *connection, struct error *err)
{
    int inner_fd;
    if (!interceptor_accept(connection->egress, connection->destination.name,
                            &connection->interceptor, &inner_fd, err))
        return false;
    start_relay(connection,
                interceptor_add_tls(connection->interceptor, socket_bio(&connection->fd)),
                socket_bio(&inner_fd));
    return true;
}

/* Choosing the destination. */

static bool needs_interception(const struct connection *connection)
{
    const struct ruleset *ruleset = connection->egress->ruleset;
    const char *name = connection->greeting.name;
    return connection->greeting.protocol == GREETING_TLS && connection->asked.port == PORT_HTTPS &&
           ruleset_headers(ruleset, name) != NULL && ruleset_may_resolve(ruleset, name);
}

/*
 * Connects by name if an allow-list or a header rule needs the name, and otherwise by address. A
 * name that is not allowed is never looked up, since the query could carry data out.
 */
static bool choose_destination(struct connection *connection, struct error *err)
{
    const struct ruleset *ruleset = connection->egress->ruleset;
    const struct destination *asked = &connection->asked;
    struct destination *chosen = &connection->destination;
    const char *name =
        connection->greeting.name[0] != '\0' ? connection->greeting.name : asked->name;
    bool is_assigned = ipv4_range_has(dns_assigned_range, asked->address);
    bool needs_name =
        is_assigned || ruleset_has_allow_list(ruleset) || needs_interception(connection);

    *chosen = (struct destination){.port = asked->port};
    if (needs_name && name[0] != '\0' && ruleset_may_resolve(ruleset, name)) {
        memcpy(chosen->name, name, sizeof chosen->name);
        return true;
    }
    chosen->address = asked->address;
    if (is_assigned || !ruleset_allows(ruleset, chosen))
        return error_set(err, ERROR_FORBIDDEN, "the network rules do not allow it");
    return true;
}

/* All sandboxes' connections together may take half of the gateway's descriptors. */
static bool check_counts(const struct egress *egress, struct error *err)
{
    if ((long)egress->spec.service->connection_count * DESCRIPTORS_PER_CONNECTION >
        getdtablesize() / 2)
        return error_set(err, ERROR_LIMIT,
                         "the gateway has too many connections for its limit on open files");
    if (egress->connection_count > MAX_CONNECTIONS)
        return error_set(err, ERROR_LIMIT,
                         "a sandbox with network rules may have %d connections at most",
                         MAX_CONNECTIONS);
    return true;
}

static void route_connection(struct connection *connection)
{
    struct error err;
    bool is_started = choose_destination(connection, &err) &&
                      (needs_interception(connection) ? intercept(connection, &err)
                                                      : start_dial(connection, &err));
    if (!is_started)
        refuse(connection, &err);
}

/* The bytes stay in the socket, so that the relay passes them on. */
static void on_greeting_ready(evutil_socket_t fd, short what, void *arg)
{
    struct connection *connection = arg;
    char bytes[GREETING_MAX_SIZE];
    ssize_t size = recv(fd, bytes, sizeof bytes, MSG_PEEK);
    if (size == 0 || (size < 0 && errno != EAGAIN)) {
        connection_free(connection);
        return;
    }
    bool is_complete =
        size > 0 && greeting_parse(&connection->egress->spec.service->greeting_parser,
                                   (struct span){bytes, (size_t)size}, &connection->greeting);
    if (!is_complete && !(what & EV_TIMEOUT))
        return;
    event_free(connection->greeting_ready);
    connection->greeting_ready = NULL;
    route_connection(connection);
}

void connection_accept(struct egress *egress, int fd)
{
    struct connection *connection = connection_new(egress, fd);
    struct sockaddr_in source = {0};
    struct sockaddr_in original = {0};
    if (getpeername(fd, (struct sockaddr *)&source, &(socklen_t){sizeof source}) < 0 ||
        getsockopt(fd, SOL_IP, SO_ORIGINAL_DST, &original, &(socklen_t){sizeof original}) < 0) {
        connection_free(connection);
        return;
    }
    connection->source_port = ntohs(source.sin_port);
    egress->connection_count++;
    struct destination *asked = &connection->asked;
    *asked = (struct destination){.address = ntohl(original.sin_addr.s_addr),
                                  .port = ntohs(original.sin_port)};
    const char *name = dns_table_find(&egress->names, asked->address);
    snprintf(asked->name, sizeof asked->name, "%s", name != NULL ? name : "");

    struct error err;
    if (!check_counts(egress, &err)) {
        refuse(connection, &err);
    } else if (asked->port != PORT_HTTP && asked->port != PORT_HTTPS) {
        route_connection(connection);
    } else {
        connection->greeting_ready =
            memory_check(event_new(egress->spec.service->base, fd, EV_READ | EV_ET | EV_PERSIST,
                                   on_greeting_ready, connection));
        /* A late TLS hello must not get past its header rule. */
        bool must_wait = asked->port == PORT_HTTPS && ruleset_has_header_rules(egress->ruleset);
        event_add(connection->greeting_ready,
                  must_wait ? NULL : &(struct timeval){.tv_sec = GREETING_WAIT_S});
    }
}

int connection_open_upstream(struct egress *egress, struct interceptor *interceptor)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    struct connection *connection = connection_new(egress, ends[0]);
    connection->interceptor = interceptor;
    connection->greeting.protocol = GREETING_HTTP;
    connection->asked.port = PORT_HTTPS;
    snprintf(connection->asked.name, sizeof connection->asked.name, "%s",
             interceptor_name(interceptor));
    connection->destination = connection->asked;
    struct error err;
    if (!start_dial(connection, &err))
        refuse(connection, &err);
    return ends[1];
}

/* All of a sandbox's connections. */

static bool is_into_interceptor(const struct connection *connection)
{
    return connection->interceptor != NULL && connection->source_port != 0;
}

static void apply_new_rules(struct connection *connection, bool has_new_proxy)
{
    if (connection->greeting_ready != NULL || is_into_interceptor(connection))
        return; /* it has no server yet, or interceptors_apply_new_rules has seen to it */
    bool is_allowed = ruleset_allows(connection->egress->ruleset, &connection->destination);
    if (needs_interception(connection) ||
        (connection->relay != NULL && (has_new_proxy || !is_allowed))) {
        connection_free(connection);
    } else if (connection->dial != NULL) {
        dial_cancel(connection->dial); /* it has the earlier rules */
        connection->dial = NULL;
        struct error err;
        if ((connection->interceptor == NULL && !choose_destination(connection, &err)) ||
            !start_dial(connection, &err))
            refuse(connection, &err);
    }
}

void connections_apply_new_rules(struct egress *egress, bool has_new_proxy)
{
    for (struct connection *each = LIST_FIRST(&egress->connections), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        apply_new_rules(each, has_new_proxy);
    }
}

bool connections_have_port(const struct egress *egress, int port)
{
    const struct connection *connection;
    LIST_FOREACH(connection, &egress->connections, link)
        if (connection->source_port == port)
            return true;
    return false;
}

bool connections_use(const struct egress *egress, const struct interceptor *interceptor)
{
    const struct connection *connection;
    LIST_FOREACH(connection, &egress->connections, link)
        if (connection->interceptor == interceptor && is_into_interceptor(connection))
            return true;
    return false;
}

void connections_free(struct egress *egress, const struct interceptor *interceptor)
{
    for (struct connection *each = LIST_FIRST(&egress->connections), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        if (interceptor == NULL || each->interceptor == interceptor)
            connection_free(each);
    }
}
