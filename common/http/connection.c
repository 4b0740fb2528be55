#include "common/http/connection.h"

#include "common/http/relay.h"
#include "support/system.h"
#include "support/timer.h"

#include <time.h>

enum {
    READ_AHEAD_SIZE = 64 * 1024, /* of pipelined requests, while an earlier one is handled */
    PAUSED_POLL_MS = 250,
    LINGER_MS = 30000,
};

enum connection_state {
    CONNECTION_IDLE,      /* between requests */
    CONNECTION_IN_HEAD,   /* new, or part of a head has arrived */
    CONNECTION_HANDLING,  /* a handler has the request, whose body may still be arriving */
    CONNECTION_TUNNELING, /* HTTP has ended, and bytes are relayed to and from `peer` */
    CONNECTION_SENDING,   /* the whole reply is in the output buffer */

    /*
     * We have closed our side, and discard what still arrives. To close fully with unread input
     * would reset the connection, and a client that is still sending would not get the reply.
     */
    CONNECTION_LINGERING,
    CONNECTION_CLOSED,
};

struct http_connection {
    struct connection_group *group;
    struct transport transport;
    struct transport *peer; /* NULL unless it is tunneling */
    enum connection_state state;
    struct server_request *request; /* while handling, and usually while sending */
    bool closes_after_reply;
    bool is_reading_to_eof; /* the peer has closed, so all that it sent is read without pause */
    struct event *deadline;
    struct event *paused_poll;
    LIST_ENTRY(http_connection) link;
};

static void set_deadline(struct http_connection *connection, long ms)
{
    if (ms > 0)
        timer_start(connection->deadline, ms);
    else
        evtimer_del(connection->deadline);
}

static void set_state(struct http_connection *connection, enum connection_state state)
{
    const long timeouts_ms[CONNECTION_CLOSED + 1] = {
        [CONNECTION_IDLE] = HTTP_IDLE_TIMEOUT_S * 1000L,
        [CONNECTION_IN_HEAD] = connection->group->head_timeout_ms,
        [CONNECTION_LINGERING] = LINGER_MS,
    };
    connection->state = state;
    set_deadline(connection, timeouts_ms[state]);
}

static void call_once(struct request_callback *callback)
{
    struct request_callback copy = *callback;
    *callback = (struct request_callback){0};
    if (copy.call != NULL)
        copy.call(copy.arg);
}

/* Frees an answered request. An unanswered one is left to its handler, which is told. */
static void release_request(struct http_connection *connection)
{
    struct server_request *request = connection->request;
    if (request == NULL)
        return;
    connection->request = NULL;
    request->connection = NULL;
    if (request->reply_state == REPLY_COMPLETE)
        server_request_free(request);
    else
        call_once(&request->on_left);
}

static void close_peer(struct http_connection *connection)
{
    if (connection->peer != NULL)
        transport_close(connection->peer);
    free(connection->peer);
    connection->peer = NULL;
}

static void connection_free(struct http_connection *connection)
{
    release_request(connection);
    close_peer(connection);
    LIST_REMOVE(connection, link);
    transport_close(&connection->transport);
    event_free(connection->deadline);
    event_free(connection->paused_poll);
    free(connection);
}

/* Replies. */

static void add_status_line_and_date(struct buffer *head, int status)
{
    char date[32];
    strftime(date, sizeof date, "%a, %d %b %Y %T GMT",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    buffer_printf(head, "HTTP/1.1 %d %s\r\nDate: %s\r\n", status, http_status_phrase(status), date);
}

enum body_framing connection_start_reply(struct server_request *request, int status,
                                         int64_t body_length)
{
    struct http_connection *connection = request->connection;
    request->reply_state = REPLY_STARTED;
    request->awaits_continue = false;
    if (connection == NULL)
        return FRAMING_NO_BODY;

    enum body_framing framing = FRAMING_PLAIN;
    AUTO(buffer_free) struct buffer head = {0};
    add_status_line_and_date(&head, status);
    http_headers_write(&request->reply_headers, &head);
    if (!http_status_allows_body(status)) {
        framing = FRAMING_NO_BODY;
    } else if (body_length != HTTP_UNKNOWN_LENGTH) {
        buffer_printf(&head, "Content-Length: %lld\r\n", (long long)body_length);
    } else if (request->head.is_http_1_0) {
        connection->closes_after_reply = true; /* HTTP/1.0 has no other way to end the body */
    } else {
        buffer_add_text(&head, "Transfer-Encoding: chunked\r\n");
        framing = FRAMING_CHUNKED;
    }

    if (!request->head.keeps_alive || !request->is_body_complete)
        connection->closes_after_reply = true;
    if (connection->closes_after_reply)
        buffer_add_text(&head, "Connection: close\r\n");
    else if (request->head.is_http_1_0)
        buffer_add_text(&head, "Connection: keep-alive\r\n");
    buffer_add_text(&head, "\r\n");
    evbuffer_add(connection->transport.output, head.data, head.size);
    return request->view.method == HTTP_METHOD_HEAD ? FRAMING_NO_BODY : framing;
}

void connection_end_reply(struct server_request *request)
{
    struct http_connection *connection = request->connection;
    if (connection == NULL) {
        server_request_free(request);
        return;
    }
    request->reply_state = REPLY_COMPLETE;
    set_state(connection, CONNECTION_SENDING);
    transport_wake(&connection->transport);
}

void connection_abort_reply(struct server_request *request)
{
    if (request->connection != NULL)
        request->connection->closes_after_reply = true;
    connection_end_reply(request);
}

static void advance(void *arg);

void connection_start_tunnel(struct server_request *request, int status, struct transport *peer)
{
    struct http_connection *connection = request->connection;
    if (connection == NULL) {
        transport_close(peer);
        server_request_free(request);
        return;
    }
    AUTO(buffer_free) struct buffer head = {0};
    add_status_line_and_date(&head, status);
    http_headers_write(&request->reply_headers, &head);
    evbuffer_add_printf(connection->transport.output, "%s\r\n", buffer_text(&head));
    request->reply_state = REPLY_COMPLETE;

    connection->peer = NEW(struct transport);
    transport_move(peer, connection->peer, advance, connection);
    set_state(connection, CONNECTION_TUNNELING);
    transport_wake(&connection->transport);
}

/* Ends the connection for a client's fault. Replies with the reason, unless a reply has begun. */
static void refuse(struct http_connection *connection, int status, const char *text)
{
    const struct server_request *request = connection->request;
    if (request == NULL || request->reply_state == REPLY_NOT_STARTED) {
        AUTO(buffer_free) struct buffer reply = {0};
        add_status_line_and_date(&reply, status);
        buffer_printf(&reply,
                      "Content-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n"
                      "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n%s",
                      strlen(text), text);
        evbuffer_add(connection->transport.output, reply.data, reply.size);
    }
    connection->closes_after_reply = true;
    set_state(connection, CONNECTION_SENDING);
    release_request(connection);
}

static void refuse_malformed(struct http_connection *connection, struct error *err)
{
    if (err->kind == ERROR_TOO_LARGE) {
        error_set(err, ERROR_TOO_LARGE, "The headers are over %d KiB%s",
                  connection->group->max_header_kb,
                  connection->group->has_fixed_sizes ? "" : " (--max-header-kb)");
        refuse(connection, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE, err->text);
    } else {
        error_wrap(err, "The request is not valid HTTP");
        refuse(connection, HTTP_STATUS_BAD_REQUEST, err->text);
    }
}

/* The work in each state. */

/* Moves the input to the request's body. Returns false if that has ended the request. */
static bool parse_body(struct http_connection *connection)
{
    struct transport *transport = &connection->transport;
    struct server_request *request = connection->request;
    if (evbuffer_get_length(transport->input) > 0) {
        request->has_body_news = true;
        request->awaits_continue = false;
        evtimer_del(connection->deadline);
    }

    struct error err;
    enum http_parse_result result =
        http_parser_run(&transport->parser, transport->input, request->arrived, &err);
    if (result == HTTP_PARSE_ERROR) {
        refuse_malformed(connection, &err);
        return false;
    }
    if (result == HTTP_PARSE_END) {
        request->is_body_complete = true;
        request->awaits_continue = false;
    } else if (transport->has_eof) {
        refuse(connection, HTTP_STATUS_BAD_REQUEST, "The connection ended before the body did");
        return false;
    }
    return true;
}

static void start_request(struct http_connection *connection)
{
    struct connection_group *group = connection->group;
    struct server_request *request =
        server_request_new(group->base, http_parser_take_head(&connection->transport.parser));
    request->connection = connection;
    request->view.is_encrypted = connection->transport.tls != NULL;
    connection->request = request;
    set_state(connection, CONNECTION_HANDLING);

    /* If the body came with the head, the connection can be kept even after a refusal. */
    if (parse_body(connection))
        group->handle(group, &request->view);
    else
        server_request_free(request);
}

static void read_head(struct http_connection *connection)
{
    struct transport *transport = &connection->transport;
    struct error err;
    enum http_parse_result result =
        http_parser_run(&transport->parser, transport->input, NULL, &err);
    if (result == HTTP_PARSE_HEAD)
        start_request(connection);
    else if (result == HTTP_PARSE_ERROR)
        refuse_malformed(connection, &err);
    else if (transport->has_eof)
        set_state(connection, CONNECTION_CLOSED);
    else if (connection->state == CONNECTION_IDLE && http_parser_is_in_message(&transport->parser))
        set_state(connection, CONNECTION_IN_HEAD);
}

/* Tells the handler what has happened. Any of its callbacks may answer the request. */
static void serve_handler(struct http_connection *connection)
{
    struct server_request *request = connection->request;
    if (!request->is_body_complete && !parse_body(connection))
        return;
    if (request->has_body_news && request->on_body.call != NULL) {
        request->has_body_news = false;
        request->on_body.call(request->on_body.arg);
    }
    if (connection->state == CONNECTION_HANDLING && connection->transport.has_eof)
        call_once(&request->on_left);
    if (connection->state == CONNECTION_HANDLING &&
        evbuffer_get_length(connection->transport.output) == 0)
        call_once(&request->on_drained);
}

/* A tunnel ends with its peer's input. If the client's ends first, the peer gets a while to finish.
 */
static void run_tunnel(struct http_connection *connection)
{
    release_request(connection);
    bool has_client_ended = relay_forward(&connection->transport, connection->peer);
    if (has_client_ended)
        set_deadline(connection, LINGER_MS);
    if (relay_forward(connection->peer, &connection->transport)) {
        close_peer(connection);
        set_state(connection, CONNECTION_LINGERING);
    } else if (connection->peer->write_errno == ETIMEDOUT) {
        set_state(connection, CONNECTION_CLOSED);
    }
}

static void discard_input(struct http_connection *connection)
{
    evbuffer_drain(connection->transport.input, SIZE_MAX);
}

static void finish_sending(struct http_connection *connection)
{
    struct transport *transport = &connection->transport;
    if (connection->closes_after_reply)
        discard_input(connection);
    if (evbuffer_get_length(transport->output) > 0)
        return;
    release_request(connection);
    if (connection->closes_after_reply)
        transport_end_output(transport);
    set_state(connection, connection->closes_after_reply ? CONNECTION_LINGERING : CONNECTION_IDLE);
}

static void step(struct http_connection *connection)
{
    switch (connection->state) {
    case CONNECTION_IDLE:
    case CONNECTION_IN_HEAD:
        read_head(connection);
        break;
    case CONNECTION_HANDLING:
        serve_handler(connection);
        break;
    case CONNECTION_TUNNELING:
        run_tunnel(connection);
        break;
    case CONNECTION_SENDING:
        finish_sending(connection);
        break;
    case CONNECTION_LINGERING:
        discard_input(connection);
        if (connection->transport.has_eof)
            set_state(connection, CONNECTION_CLOSED);
        break;
    case CONNECTION_CLOSED:
        break;
    }
}

/* Pauses reading while too much is buffered, and runs the body's deadline only while reading. */
static void apply_back_pressure(struct http_connection *connection)
{
    const struct server_request *request = connection->request;
    bool is_in_body = connection->state == CONNECTION_HANDLING && !request->is_body_complete;
    bool is_full = is_in_body ? evbuffer_get_length(request->arrived) >= HTTP_BUFFERED_BODY_SIZE
                              : evbuffer_get_length(connection->transport.input) >= READ_AHEAD_SIZE;
    bool is_paused = is_full && !connection->is_reading_to_eof;
    transport_set_reading(&connection->transport, !is_paused);
    if (is_paused && !evtimer_pending(connection->paused_poll, NULL))
        timer_start(connection->paused_poll, PAUSED_POLL_MS);

    if (connection->state != CONNECTION_HANDLING)
        return;
    if (!is_in_body || is_paused || request->may_idle || request->awaits_continue)
        evtimer_del(connection->deadline);
    else if (!evtimer_pending(connection->deadline, NULL))
        set_deadline(connection, connection->group->body_timeout_ms);
}

/* Does all that can be done now. Every event ends here, and only here is a connection freed. */
static void advance(void *arg)
{
    struct http_connection *connection = arg;
    if (connection->transport.read_errno != 0 || connection->transport.write_errno != 0)
        set_state(connection, CONNECTION_CLOSED);

    enum connection_state before;
    do {
        before = connection->state;
        step(connection);
    } while (connection->state != before);

    if (connection->state == CONNECTION_CLOSED)
        connection_free(connection);
    else if (connection->state != CONNECTION_TUNNELING)
        apply_back_pressure(connection);
}

/* While reading is paused, the end of the input would go unnoticed behind the unread bytes. */
static void on_paused_poll(evutil_socket_t fd, short what, void *arg)
{
    struct http_connection *connection = arg;
    connection->is_reading_to_eof = transport_peer_has_closed(&connection->transport);
    advance(connection);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct http_connection *connection = arg;
    const struct connection_group *group = connection->group;
    AUTO(freep) char *text = NULL;
    if (connection->state == CONNECTION_HANDLING)
        text = text_format("No more of the body came for %g s (--body-timeout)",
                           group->body_timeout_ms / 1000.0);
    else if (connection->state == CONNECTION_IN_HEAD &&
             http_parser_is_in_message(&connection->transport.parser))
        text = text_format("The headers took over %g s (--header-timeout)",
                           group->head_timeout_ms / 1000.0);

    if (text != NULL)
        refuse(connection, HTTP_STATUS_REQUEST_TIMEOUT, text);
    else
        set_state(connection, CONNECTION_CLOSED);
    advance(connection);
}

void connection_open(struct connection_group *group, int fd, const struct http_tls *tls)
{
    struct http_connection *connection = NEW(struct http_connection);
    connection->group = group;
    connection->deadline = timer_new(group->base, on_deadline, connection);
    connection->paused_poll = timer_new(group->base, on_paused_poll, connection);
    transport_open(&connection->transport, group->base, fd, tls, advance, connection);
    http_parser_init(&connection->transport.parser, HTTP_REQUEST,
                     (size_t)group->max_header_kb * 1024);
    LIST_INSERT_HEAD(&group->connections, connection, link);
    set_state(connection, CONNECTION_IN_HEAD);
}

void connection_group_close(struct connection_group *group)
{
    for (struct http_connection *connection = LIST_FIRST(&group->connections), *next;
         connection != NULL; connection = next) {
        next = LIST_NEXT(connection, link);
        connection_free(connection);
    }
}

bool connection_group_is_replying(const struct connection_group *group)
{
    const struct http_connection *connection;
    LIST_FOREACH(connection, &group->connections, link)
        if (connection->request != NULL && connection->request->reply_state != REPLY_NOT_STARTED)
            return true;
    return false;
}

struct transport *connection_transport(struct http_connection *connection)
{
    return &connection->transport;
}
