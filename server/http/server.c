#include "server/http/server.h"

#include "server/http/reply.h"
#include "server/http/route.h"
#include "support/log.h"
#include "support/memory.h"

#include <ctype.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http_struct.h>
#include <event2/listener.h>
#include <sodium.h>

enum {
    SINGLE_WRITE_SIZE = 1024 * 1024,
    ACCEPT_PAUSE_MS = 100,
    MAX_REQUEST_ID_SIZE = 128,
    MADE_ID_SIZE = 16 + 1,
    HEADERS_SLACK = 4, /* up to this many times the limit, we refuse them, and can say why */
};

struct http_server {
    struct evhttp *http;
    struct http_settings settings;
    struct router router;
    int streams;
};

/* The client's, if it is fit for a log line; else a new one, kept in `made`. */
static const char *choose_request_id(const struct evkeyvalq *headers, char made[MADE_ID_SIZE])
{
    const char *given = evhttp_find_header(headers, "X-Request-Id");
    size_t size = 0;
    while (given != NULL && isgraph((unsigned char)given[size]))
        size++;
    if (size > 0 && size <= MAX_REQUEST_ID_SIZE && given[size] == '\0')
        return given;
    unsigned char bytes[MADE_ID_SIZE / 2];
    randombytes_buf(bytes, sizeof bytes);
    return sodium_bin2hex(made, MADE_ID_SIZE, bytes, sizeof bytes);
}

/* Gives the path to route by, or else answers the request and gives NULL. */
static const char *admit(const struct http_settings *settings, struct evhttp_request *request)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    path = path != NULL ? path : "";
    bool has_token =
        guard_check_token(&settings->guard, evhttp_request_get_input_headers(request), &path);
    bool is_preflight;
    struct error err;
    if (request->headers_size > (size_t)settings->max_header_kb * 1024) {
        error_set(&err, ERROR_LIMIT, "The headers are over %d KiB (--max-header-kb)",
                  settings->max_header_kb);
        http_reply_text(request, HTTP_HEADERS_TOO_LARGE, err.text);
    } else if (!guard_check_origin(&settings->guard, request, &is_preflight, &err)) {
        http_reply_error(request, &err);
    } else if (is_preflight) {
        evhttp_send_reply(request, HTTP_NOCONTENT, NULL, NULL);
    } else if (!has_token && strcmp(path, "/health") != 0) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "WWW-Authenticate", "Bearer");
        http_reply_text(
            request, HTTP_NO_TOKEN,
            "The token is missing or wrong. Give it as Authorization: Bearer TOKEN, as "
            "X-Access-Token, or in the address: E2B_SANDBOX_URL=http://HOST:PORT/t/TOKEN");
    } else {
        return path;
    }
    return NULL;
}

static void on_request(struct evhttp_request *request, void *arg)
{
    struct http_server *server = arg;
    char made_id[MADE_ID_SIZE];
    const char *request_id = choose_request_id(evhttp_request_get_input_headers(request), made_id);
    evhttp_add_header(evhttp_request_get_output_headers(request), "X-Request-Id", request_id);

    const char *path = admit(&server->settings, request);
    struct route_match match;
    if (path == NULL || !router_match(&server->router, request, path, &match))
        return;

    AUTO(freep) char *id = match.id;
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    const struct http_call call = {
        .server = server,
        .request = request,
        .request_id = request_id,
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

struct http_server *http_server_new(struct event_base *base, struct http_settings settings)
{
    struct http_server *server = NEW(struct http_server);
    server->settings = settings;
    server->http = memory_check(evhttp_new(base));
    evhttp_set_gencb(server->http, on_request, server);
    evhttp_set_bevcb(server->http, make_connection, NULL);
    evhttp_set_allowed_methods(server->http, UINT16_MAX); /* the router says which are not */
    evhttp_set_timeout(server->http, HTTP_IDLE_SECONDS);
    evhttp_set_max_headers_size(server->http, settings.max_header_kb * 1024L * HEADERS_SLACK);
    evhttp_set_max_body_size(server->http, settings.max_body_mb * 1024L * 1024);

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
