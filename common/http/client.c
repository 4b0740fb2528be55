#include "common/http/client.h"

#include "common/http/transport.h"
#include "support/timer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/queue.h>

#define INVALID_REPLY "the server's reply is not valid HTTP"

enum {
    MAX_HEAD_SIZE = 64 * 1024,
    MAX_IDLE_CONNECTIONS = 4,
    MAX_INTERIM_REPLIES = 8,

    /* Well under the server's own limit, so that it never closes a connection as we reuse it. */
    IDLE_TIMEOUT_MS = 60000,
};

struct client_connection {
    struct http_client *client;
    struct transport transport;
    struct http_exchange *exchange; /* NULL while the connection is idle */
    struct event *idle_timeout;
    bool was_idle;
    LIST_ENTRY(client_connection) link; /* while it is idle */
};

struct http_client {
    struct event_base *base;
    struct endpoint endpoint;
    http_connector *connector;
    void *connector_arg;
    LIST_HEAD(, client_connection) idle;
    int idle_count;
    LIST_HEAD(, http_exchange) exchanges;
};

struct http_exchange {
    struct http_client *client;
    const struct http_client_observer *observer;
    void *arg;
    LIST_ENTRY(http_exchange) link;

    /* Either there is a connection, or a timer reports why not. */
    struct client_connection *connection;
    struct event *report_failure;
    int connect_errno;

    /* The request. */
    bool is_head;
    bool is_tunneled;
    bool may_upgrade;
    bool is_chunked;
    bool is_request_complete;
    bool is_writer_waiting;
    struct buffer head_to_repeat; /* empty unless the request may still be repeated */

    /* The reply. */
    bool awaits_tunnel; /* the reply to the CONNECT, which comes first, has not come */
    int status;         /* 0 until the final head has come */
    int interim_count;
    bool keeps_alive;
    bool is_reply_complete;
    struct evbuffer *body;
};

/* Connections. */

static void connection_free(struct client_connection *connection)
{
    transport_close(&connection->transport);
    event_free(connection->idle_timeout);
    free(connection);
}

static void remove_from_idle(struct client_connection *connection)
{
    LIST_REMOVE(connection, link);
    connection->client->idle_count--;
    evtimer_del(connection->idle_timeout);
}

static void on_idle_timeout(evutil_socket_t fd, short what, void *connection)
{
    remove_from_idle(connection);
    connection_free(connection);
}

/* Returns true if the server has closed the connection, or has sent what nobody asked for. */
static bool is_unfit_for_reuse(const struct transport *transport)
{
    return transport->has_eof || transport->write_errno != 0 ||
           evbuffer_get_length(transport->input) > 0;
}

static void advance_exchange(struct http_exchange *exchange);

static void on_connection_changed(void *arg)
{
    struct client_connection *connection = arg;
    if (connection->exchange != NULL) {
        advance_exchange(connection->exchange);
    } else if (is_unfit_for_reuse(&connection->transport)) {
        remove_from_idle(connection);
        connection_free(connection);
    }
}

/* A TCP connection may still fail later. */
static int connect_to_endpoint(void *arg)
{
    const struct endpoint *endpoint = arg;
    const struct sockaddr *address = (const struct sockaddr *)&endpoint->address;
    AUTO(closep) int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    if (address->sa_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, address, endpoint->address_size) < 0 && errno != EINPROGRESS)
        return -1;
    return take_fd(&fd);
}

/* On failure, returns NULL with errno set. */
static struct client_connection *connect_anew(struct http_client *client)
{
    int fd = client->connector(client->connector_arg);
    if (fd < 0)
        return NULL;
    struct client_connection *connection = NEW(struct client_connection);
    connection->client = client;
    connection->idle_timeout = timer_new(client->base, on_idle_timeout, connection);
    transport_open(&connection->transport, client->base, fd, NULL, on_connection_changed,
                   connection);
    http_parser_init(&connection->transport.parser, HTTP_RESPONSE, MAX_HEAD_SIZE);
    return connection;
}

static struct client_connection *take_connection(struct http_client *client)
{
    for (struct client_connection *idle = LIST_FIRST(&client->idle), *next; idle; idle = next) {
        next = LIST_NEXT(idle, link);
        remove_from_idle(idle);
        if (!transport_peer_has_closed(&idle->transport))
            return idle;
        connection_free(idle);
    }
    return connect_anew(client);
}

/* Keeps the exchange's connection for the next request if that is safe, and else closes it. */
static void release_connection(struct http_exchange *exchange)
{
    struct http_client *client = exchange->client;
    struct client_connection *connection = exchange->connection;
    struct transport *transport = &connection->transport;
    bool is_complete = exchange->is_request_complete && exchange->is_reply_complete;
    if (!is_complete || !exchange->keeps_alive || is_unfit_for_reuse(transport) ||
        evbuffer_get_length(transport->output) > 0 || client->idle_count == MAX_IDLE_CONNECTIONS) {
        connection_free(connection);
        return;
    }
    connection->exchange = NULL;
    connection->was_idle = true;
    transport_set_reading(transport, true);
    timer_start(connection->idle_timeout, IDLE_TIMEOUT_MS);
    LIST_INSERT_HEAD(&client->idle, connection, link);
    client->idle_count++;
}

/* Reading the reply. */

/* Takes the reply to the CONNECT. The next message then comes from the tunnel's target. */
static bool take_tunnel_head(struct http_exchange *exchange, int status, struct error *err)
{
    if (status == HTTP_STATUS_BAD_GATEWAY)
        return error_set(err, ERROR_NOT_FOUND, "nothing listens on the port");
    if (status != HTTP_STATUS_OK)
        return error_set(err, ERROR_UNAVAILABLE, "the server answered CONNECT with %d", status);
    http_parser_skip_body(&exchange->connection->transport.parser);
    exchange->awaits_tunnel = false;
    return true;
}

static bool take_head(struct http_exchange *exchange, struct error *err)
{
    struct http_parser *parser = &exchange->connection->transport.parser;
    AUTO(http_head_free) struct http_head head = http_parser_take_head(parser);
    if (exchange->awaits_tunnel)
        return take_tunnel_head(exchange, head.status, err);

    bool is_upgrade = head.status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    if (head.status < HTTP_STATUS_CONTINUE || head.status > 599 ||
        (is_upgrade && !exchange->may_upgrade))
        return error_set(err, ERROR_SYSTEM, INVALID_REPLY ": its status is %d", head.status);

    if (head.status < HTTP_STATUS_OK && !is_upgrade) {
        if (++exchange->interim_count > MAX_INTERIM_REPLIES)
            return error_set(err, ERROR_SYSTEM,
                             INVALID_REPLY ": it has too many interim responses");
        if (head.status == HTTP_STATUS_CONTINUE && exchange->observer->continued != NULL)
            exchange->observer->continued(exchange->arg);
        return true;
    }
    if (exchange->is_head)
        http_parser_skip_body(parser);
    exchange->status = head.status;
    exchange->keeps_alive = head.keeps_alive && !is_upgrade && !exchange->is_tunneled;
    if (exchange->observer->began != NULL)
        exchange->observer->began(exchange->arg, &head);
    return true;
}

/* Parses all that has arrived of the reply, and passes it on. */
static bool parse_reply(struct http_exchange *exchange, struct error *err)
{
    struct transport *transport = &exchange->connection->transport;
    while (!exchange->is_reply_complete) {
        enum http_parse_result result =
            http_parser_run(&transport->parser, transport->input, exchange->body, err);
        if (evbuffer_get_length(exchange->body) > 0 && exchange->observer->received != NULL)
            exchange->observer->received(exchange->arg, exchange->body);
        evbuffer_drain(exchange->body, SIZE_MAX);

        if (result == HTTP_PARSE_NEEDS_INPUT)
            break;
        if (result == HTTP_PARSE_ERROR) {
            err->kind = ERROR_SYSTEM;
            return error_wrap(err, INVALID_REPLY);
        }
        if (result == HTTP_PARSE_HEAD && !take_head(exchange, err))
            return false;
        if (result == HTTP_PARSE_END && exchange->status != 0)
            exchange->is_reply_complete = true;
    }
    if (transport->has_eof && transport->read_errno == 0 &&
        http_parser_body_ends_at_eof(&transport->parser))
        exchange->is_reply_complete = true;
    return true;
}

/* Returns false if the request may not be sent again, or if no connection can be opened. */
static bool repeat_request(struct http_exchange *exchange)
{
    struct buffer *head = &exchange->head_to_repeat;
    struct client_connection *connection =
        head->size > 0 && exchange->status == 0 ? connect_anew(exchange->client) : NULL;
    if (connection == NULL)
        return false;
    connection_free(exchange->connection);
    exchange->connection = connection;
    connection->exchange = exchange;
    evbuffer_add(connection->transport.output, head->data, head->size);
    buffer_clear(head);
    return true;
}

/* A failure to write does not end the exchange: a server may reply early, and stop reading. */
static void advance_exchange(struct http_exchange *exchange)
{
    const struct transport *transport = &exchange->connection->transport;
    struct error err;
    if (!parse_reply(exchange, &err)) {
        exchange->observer->ended(exchange->arg, exchange->status, &err);
    } else if (exchange->is_reply_complete) {
        exchange->observer->ended(exchange->arg, exchange->status, NULL);
    } else if (transport->has_eof) {
        if (repeat_request(exchange))
            return;
        error_fill(&err, ERROR_UPSTREAM_GONE, transport->read_errno, "the connection has ended");
        exchange->observer->ended(exchange->arg, exchange->status, &err);
    } else if (transport->write_errno == ETIMEDOUT) {
        error_set(&err, ERROR_TIMEOUT, "the server has stopped reading the request");
        exchange->observer->ended(exchange->arg, exchange->status, &err);
    } else if (exchange->is_writer_waiting && evbuffer_get_length(transport->output) == 0) {
        exchange->is_writer_waiting = false;
        exchange->observer->caught_up(exchange->arg);
    }
}

void http_collect_body(struct buffer *body, struct evbuffer *bytes, size_t max_size)
{
    if (body->size < max_size)
        buffer_add(body, evbuffer_pullup(bytes, -1), evbuffer_get_length(bytes));
}

/* Sending the request. */

static void report_failure(evutil_socket_t fd, short what, void *arg)
{
    const struct http_exchange *exchange = arg;
    bool is_gone = exchange->connect_errno == ECONNREFUSED || exchange->connect_errno == ENOENT;
    struct error err;
    error_fill(&err, is_gone ? ERROR_UPSTREAM_GONE : ERROR_UNAVAILABLE, exchange->connect_errno,
               "cannot open a connection");
    exchange->observer->ended(exchange->arg, 0, &err);
}

static void write_head(struct http_exchange *exchange, struct http_client_request request)
{
    const struct endpoint *endpoint = &exchange->client->endpoint;
    AUTO(buffer_free) struct buffer head = {0};

    /* The request follows at once. A server that refuses the CONNECT closes without reading it. */
    if (request.tunnel_target != NULL)
        buffer_printf(&head, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", request.tunnel_target,
                      request.tunnel_target);

    bool is_other = request.method == HTTP_METHOD_OTHER;
    buffer_printf(&head, "%s %s%s HTTP/1.1\r\nHost: %s\r\n",
                  is_other ? request.method_name : http_method_name(request.method),
                  endpoint->prefix, request.target,
                  request.host != NULL ? request.host : endpoint->authority);
    if (request.headers != NULL)
        http_headers_write(request.headers, &head);

    int64_t length = request.streams_body ? request.streamed_length : (int64_t)request.body.size;
    if (exchange->is_chunked)
        buffer_add_text(&head, "Transfer-Encoding: chunked\r\n");
    else if (length > 0 ||
             (request.method & (HTTP_METHOD_POST | HTTP_METHOD_PUT | HTTP_METHOD_PATCH)))
        buffer_printf(&head, "Content-Length: %lld\r\n", (long long)length);
    buffer_add_text(&head, "\r\n");
    evbuffer_add(exchange->connection->transport.output, head.data, head.size);
    if (request.may_repeat && exchange->connection->was_idle)
        buffer_add(&exchange->head_to_repeat, head.data, head.size);
}

struct http_exchange *http_client_send(struct http_client *client,
                                       struct http_client_request request,
                                       const struct http_client_observer *observer, void *arg)
{
    struct http_exchange *exchange = NEW(struct http_exchange);
    *exchange = (struct http_exchange){
        .client = client,
        .observer = observer,
        .arg = arg,
        .is_head = request.method == HTTP_METHOD_HEAD,
        .is_tunneled = request.tunnel_target != NULL,
        .awaits_tunnel = request.tunnel_target != NULL,
        .may_upgrade = request.may_upgrade,
        .is_chunked = request.streams_body && request.streamed_length == HTTP_UNKNOWN_LENGTH,
        .is_request_complete = !request.streams_body,
        .body = memory_check(evbuffer_new()),
    };
    LIST_INSERT_HEAD(&client->exchanges, exchange, link);

    exchange->connection = take_connection(client);
    if (exchange->connection == NULL) {
        exchange->connect_errno = errno;
        exchange->report_failure = timer_new(client->base, report_failure, exchange);
        timer_start(exchange->report_failure, 0);
        return exchange;
    }
    exchange->connection->exchange = exchange;
    write_head(exchange, request);
    if (!request.streams_body && request.body.size > 0)
        evbuffer_add(exchange->connection->transport.output, request.body.data, request.body.size);
    return exchange;
}

void http_exchange_write(struct http_exchange *exchange, struct evbuffer *bytes, bool is_last)
{
    if (exchange->connection == NULL || exchange->is_request_complete) {
        evbuffer_drain(bytes, SIZE_MAX);
        return;
    }
    struct evbuffer *output = exchange->connection->transport.output;
    http_frame_body(output, bytes, exchange->is_chunked);
    if (is_last && exchange->is_chunked)
        evbuffer_add(output, HTTP_LAST_CHUNK, strlen(HTTP_LAST_CHUNK));
    exchange->is_request_complete = is_last;
}

bool http_exchange_is_behind(struct http_exchange *exchange)
{
    exchange->is_writer_waiting =
        exchange->connection != NULL &&
        evbuffer_get_length(exchange->connection->transport.output) >= HTTP_BUFFERED_BODY_SIZE;
    return exchange->is_writer_waiting;
}

void http_exchange_set_paused(struct http_exchange *exchange, bool is_paused)
{
    if (exchange->connection != NULL)
        transport_set_reading(&exchange->connection->transport, !is_paused);
}

struct transport *http_exchange_transport(struct http_exchange *exchange)
{
    return &exchange->connection->transport;
}

void http_exchange_free(struct http_exchange *exchange)
{
    if (exchange == NULL)
        return;
    LIST_REMOVE(exchange, link);
    if (exchange->connection != NULL)
        release_connection(exchange);
    else
        event_free(exchange->report_failure);
    buffer_free(&exchange->head_to_repeat);
    evbuffer_free(exchange->body);
    free(exchange);
}

/* The client. */

struct http_client *http_client_new(struct event_base *base, const struct endpoint *endpoint)
{
    struct http_client *client = NEW(struct http_client);
    client->base = base;
    client->endpoint = *endpoint;
    client->endpoint.authority = text_copy(endpoint->authority);
    client->endpoint.prefix = text_copy(endpoint->prefix);
    client->connector = connect_to_endpoint;
    client->connector_arg = &client->endpoint;
    return client;
}

struct http_client *http_client_new_with_connector(struct event_base *base, const char *host,
                                                   http_connector *connector, void *arg)
{
    struct http_client *client = NEW(struct http_client);
    *client = (struct http_client){
        .base = base,
        .endpoint = {.authority = text_copy(host), .prefix = text_copy("")},
        .connector = connector,
        .connector_arg = arg,
    };
    return client;
}

void http_client_end_all(struct http_client *client, const struct error *why)
{
    while (!LIST_EMPTY(&client->exchanges)) {
        const struct http_exchange *exchange = LIST_FIRST(&client->exchanges);
        exchange->observer->ended(exchange->arg, exchange->status, why);
    }
}

void http_client_free(struct http_client *client)
{
    for (struct client_connection *idle = LIST_FIRST(&client->idle), *next; idle; idle = next) {
        next = LIST_NEXT(idle, link);
        connection_free(idle);
    }
    endpoint_free(&client->endpoint);
    free(client);
}
