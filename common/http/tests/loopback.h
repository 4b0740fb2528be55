/*
 * For tests and fuzz targets: a server with one route of each kind, on one end of a socket pair,
 * and a client of a server whose replies are scripted. Both run on the caller's thread.
 */
#pragma once

#include "common/http/client.h"
#include "common/http/parser.h"
#include "common/http/reply.h"
#include "common/http/server.h"
#include "common/http/stream.h"
#include "support/memory.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Replies with the path, the query and the body. */
static inline bool route_echo(void *arg, struct http_request *request, struct error *err)
{
    struct buffer reply = {0};
    buffer_printf(&reply, "%s?%s:", request->path, request->query);
    buffer_add(&reply, request->body.data, request->body.size);
    http_reply_buffer(request, HTTP_STATUS_OK, "text/plain", &reply);
    return true;
}

static inline void reply_later(evutil_socket_t fd, short what, void *request)
{
    http_reply_text(request, HTTP_STATUS_OK, "later");
}

static inline bool route_later(void *arg, struct http_request *request, struct error *err)
{
    event_base_once(request->base, -1, EV_TIMEOUT, reply_later, request, NULL);
    return true;
}

static inline bool route_stream(void *arg, struct http_request *request, struct error *err)
{
    struct http_stream *stream = http_stream_open(request, "text/plain", NULL, NULL);
    http_stream_write(stream, span_of("one,"));
    http_stream_end(stream, span_of("two"));
    return true;
}

struct counter {
    struct http_request *request;
    size_t size;
};

static inline void count_arrived(void *arg)
{
    struct counter *counter = arg;
    struct evbuffer *bytes = evbuffer_new();
    bool is_last = http_body_take(counter->request, bytes);
    counter->size += evbuffer_get_length(bytes);
    evbuffer_free(bytes);
    if (!is_last)
        return;
    AUTO(freep) char *text = text_format("%zu bytes", counter->size);
    http_reply_text(counter->request, HTTP_STATUS_OK, text);
    free(counter);
}

static inline void count_left(void *arg)
{
    AUTO(freep) struct counter *counter = arg;
    http_reply_client_left(counter->request);
}

/* Streams the body, and replies with its size. */
static inline bool route_count(void *arg, struct http_request *request, struct error *err)
{
    struct counter *counter = NEW(struct counter);
    counter->request = request;
    http_on_client_left(request, count_left, counter);
    http_body_continue(request);
    http_body_listen(request, count_arrived, counter);
    return true;
}

/* Runs the loop until the sockets and the zero timers have nothing more for it. */
static inline void run_until_quiet(struct event_base *base)
{
    for (int i = 0; i < 3; i++)
        event_base_loop(base, EVLOOP_NONBLOCK);
}

/* Appends what the socket holds. Returns false at the end of its input. */
static inline bool receive_waiting(int fd, struct evbuffer *out)
{
    int size;
    do
        size = evbuffer_read(out, fd, -1);
    while (size > 0);
    return size < 0 && errno == EAGAIN;
}

struct loopback {
    struct event_base *base;
    struct http_server *server;
    int fd; /* the client's end */
    struct evbuffer *received;
    bool is_open; /* the server has not closed its side */
};

/* The server takes bodies of 1 MiB and heads of 1 KiB. Add APIs of your own if you need more. */
static inline struct loopback loopback_open(void)
{
    static const struct http_route collected[] = {
        {HTTP_METHOD_GET | HTTP_METHOD_POST, "/echo*", route_echo},
        {HTTP_METHOD_GET, "/later", route_later},
        {HTTP_METHOD_GET, "/stream", route_stream},
        {0},
    };
    static const struct http_route streamed[] = {{HTTP_METHOD_POST, "/count", route_count}, {0}};
    static const struct http_api apis[] = {{.routes = collected},
                                           {.routes = streamed, .streams_bodies = true}};
    static const struct list no_origins;
    const struct http_settings settings = {
        .guard.origins = &no_origins, .max_body_mb = 1, .max_header_kb = 1};

    signal(SIGPIPE, SIG_IGN);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    struct loopback loopback = {
        .base = event_base_new(), .fd = ends[0], .received = evbuffer_new(), .is_open = true};
    loopback.server = http_server_new(loopback.base, settings);
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        http_server_add_api(loopback.server, &apis[i], NULL);
    http_server_serve_socket(loopback.server, ends[1]);
    return loopback;
}

static inline void loopback_close(struct loopback *loopback)
{
    http_server_free(loopback->server);
    run_until_quiet(loopback->base);
    event_base_free(loopback->base);
    evbuffer_free(loopback->received);
    close(loopback->fd);
}

/* Lets the server run, and collects what it sends. */
static inline void loopback_run(struct loopback *loopback)
{
    run_until_quiet(loopback->base);
    loopback->is_open = receive_waiting(loopback->fd, loopback->received);
}

/* Sends the bytes in pieces of `piece_size`, and lets the server run after each. */
static inline void loopback_send(struct loopback *loopback, struct span bytes, size_t piece_size)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = write(loopback->fd, bytes.data + done, MIN(piece_size, bytes.size - done));
        if (size < 0 && errno != EAGAIN)
            return;
        done += size > 0 ? (size_t)size : 0;
        loopback_run(loopback);
    }
}

/* Parses the replies so far into "[STATUS BODY]" for each. Returns false if they are not HTTP. */
static inline bool loopback_summarize(struct loopback *loopback, struct buffer *summary)
{
    AUTO(http_parser_free) struct http_parser parser;
    http_parser_init(&parser, HTTP_RESPONSE, 64 * 1024);
    struct evbuffer *body = evbuffer_new();
    enum http_parse_result result;
    do {
        struct error err;
        result = http_parser_run(&parser, loopback->received, body, &err);
        size_t size = evbuffer_get_length(body);
        summary->size += (size_t)evbuffer_remove(body, buffer_reserve(summary, size), size);
        AUTO(http_head_free) struct http_head head = http_parser_take_head(&parser);
        if (result == HTTP_PARSE_HEAD)
            buffer_printf(summary, "[%d ", head.status);
        if (result == HTTP_PARSE_END)
            buffer_add_text(summary, "]");
    } while (result == HTTP_PARSE_HEAD || result == HTTP_PARSE_END);
    evbuffer_free(body);
    return result != HTTP_PARSE_ERROR;
}

/* What a client made of a scripted reply. */
struct client_outcome {
    struct http_exchange *exchange; /* NULL once it has ended */
    int status;
    int64_t announced_length;
    struct buffer body;
    bool is_whole;
    enum error_kind error_kind;
};

static inline void outcome_began(void *arg, const struct http_head *head)
{
    struct client_outcome *outcome = arg;
    outcome->announced_length = head->body_length;
}

static inline void outcome_received(void *arg, struct evbuffer *bytes)
{
    struct client_outcome *outcome = arg;
    buffer_add(&outcome->body, evbuffer_pullup(bytes, -1), evbuffer_get_length(bytes));
}

static inline void outcome_ended(void *arg, int status, const struct error *err)
{
    struct client_outcome *outcome = arg;
    outcome->status = status;
    outcome->is_whole = err == NULL;
    outcome->error_kind = err != NULL ? err->kind : ERROR_KIND_COUNT;
    http_exchange_free(outcome->exchange);
    outcome->exchange = NULL;
}

/* Makes one request of a server that sends `reply` in pieces and then closes. Free the body. */
static inline struct client_outcome request_scripted(enum http_method method, struct span reply,
                                                     size_t piece_size)
{
    static const struct http_client_observer observer = {
        .began = outcome_began, .received = outcome_received, .ended = outcome_ended};
    signal(SIGPIPE, SIG_IGN);

    /* Binding only the family gives the socket an unused abstract name. */
    AUTO(endpoint_free) struct endpoint endpoint = endpoint_of_unix_socket("");
    struct sockaddr *address = (struct sockaddr *)&endpoint.address;
    AUTO(closep) int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, address, sizeof(sa_family_t)) < 0 || listen(listener, 1) < 0)
        abort();
    getsockname(listener, address, &endpoint.address_size);

    struct event_base *base = event_base_new();
    struct http_client *client = http_client_new(base, &endpoint);
    struct client_outcome outcome = {0};
    outcome.exchange = http_client_send(
        client, (struct http_client_request){.method = method, .target = "/"}, &observer, &outcome);
    AUTO(closep) int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    for (size_t done = 0; done < reply.size && outcome.exchange != NULL;) {
        ssize_t size = write(fd, reply.data + done, MIN(piece_size, reply.size - done));
        done += size > 0 ? (size_t)size : 0;
        run_until_quiet(base);
    }
    shutdown(fd, SHUT_WR);
    while (outcome.exchange != NULL)
        event_base_loop(base, EVLOOP_ONCE);
    http_client_free(client);
    event_base_free(base);
    return outcome;
}
