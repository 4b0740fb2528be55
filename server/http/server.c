#include "server/http/server.h"

#include "server/http/reply.h"
#include "server/http/route.h"
#include "support/log.h"
#include "support/memory.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>

enum {
    SINGLE_WRITE_SIZE = 1024 * 1024,
    ACCEPT_PAUSE_MS = 100,
};

struct http_server {
    struct evhttp *http;
    struct router router;
    int streams;
};

static void on_request(struct evhttp_request *request, void *arg)
{
    struct http_server *server = arg;
    struct route_match match;
    if (!router_match(&server->router, request, &match))
        return;

    AUTO(freep) char *id = match.id;
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    const struct http_call call = {
        .server = server,
        .request = request,
        .id = id,
        .body = {(char *)evbuffer_pullup(body, -1), evbuffer_get_length(body)},
    };
    struct error err;
    if (!match.route->handle(match.arg, &call, &err))
        http_reply_error(request, &err);
}

static struct bufferevent *make_connection(struct event_base *base, void *arg)
{
    struct bufferevent *connection = memory_check(bufferevent_socket_new(base, -1, 0));
    bufferevent_set_max_single_write(connection, SINGLE_WRITE_SIZE);
    return connection;
}

struct http_server *http_server_new(struct event_base *base)
{
    struct http_server *server = NEW(struct http_server);
    server->http = memory_check(evhttp_new(base));
    evhttp_set_gencb(server->http, on_request, server);
    evhttp_set_bevcb(server->http, make_connection, NULL);
    evhttp_set_allowed_methods(server->http, UINT16_MAX); /* the router says which are not */
    evhttp_set_timeout(server->http, HTTP_IDLE_SECONDS);
    evhttp_set_max_headers_size(server->http, HTTP_MAX_HEADERS_SIZE);
    evhttp_set_max_body_size(server->http, HTTP_MAX_BODY_SIZE);

    /* Otherwise a client that sends too much sees a broken pipe, and not the 413. */
    evhttp_set_flags(server->http, EVHTTP_SERVER_LINGERING_CLOSE);
    return server;
}

void http_server_free(struct http_server *server)
{
    evhttp_free(server->http);
    free(server);
}

void http_server_add_routes(struct http_server *server, const struct http_route *routes, void *arg)
{
    router_add(&server->router, routes, arg);
}

static void resume_accepting(evutil_socket_t fd, short what, void *listener)
{
    evconnlistener_enable(listener);
}

/* With no descriptor to spare, the socket stays readable and the loop would spin. */
static void pause_accepting(struct evconnlistener *listener, void *arg)
{
    log_line("cannot accept a connection: %s", strerror(errno));
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, listener,
                    &(struct timeval){.tv_usec = ACCEPT_PAUSE_MS * 1000L});
}

void http_server_accept(struct http_server *server, struct listeners *listeners)
{
    while (listeners->count > 0) {
        int fd = listeners->fds[--listeners->count];
        struct evhttp_bound_socket *bound =
            memory_check(evhttp_accept_socket_with_handle(server->http, fd));
        evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), pause_accepting);
    }
}

bool http_server_is_streaming(const struct http_server *server)
{
    return server->streams > 0;
}

void http_server_count_stream(struct http_server *server, int change)
{
    server->streams += change;
}
