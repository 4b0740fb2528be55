#include "common/http/server.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "common/http/route.h"
#include "support/log.h"
#include "support/timer.h"

#include <ctype.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http_struct.h>
#include <event2/listener.h>
#include <malloc.h>
#include <sodium.h>
#include <sys/param.h>

enum {
    MIB = 1024 * 1024,
    SINGLE_WRITE_SIZE = MIB,
    ACCEPT_PAUSE_MS = 100,
    TRIM_DELAY_MS = 5000,
    UPLOAD_SLACK_MB = 16,
    MAX_REQUEST_ID_SIZE = 128,
    MADE_ID_SIZE = 16 + 1,
    HEADERS_SLACK = 4, /* up to this many times the limit, we refuse them, and can say why */
};

struct http_server {
    struct evhttp *http;
    struct http_settings settings;
    struct router router;
    int streams;
    struct event *trim;
};

/*
 * A large body comes in small pieces, which malloc keeps even if the body was
 * refused or cut off.
 */
static void trim_memory(evutil_socket_t fd, short what, void *arg)
{
    malloc_trim(0);
}

static void trim_soon(struct http_server *server)
{
    if (!evtimer_pending(server->trim, NULL))
        timer_start(server->trim, TRIM_DELAY_MS);
}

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

static bool admit_without_token(const struct guard *guard, const struct http_call *call,
                                const struct http_api *api, struct error *err)
{
    bool has_wrong_token = http_header(call->request, guard->token_header) != NULL;
    if (api != NULL && api->authorize != NULL && !has_wrong_token)
        return api->authorize(call->request, guard->token, err);
    if (strcmp(call->path, "/health") != 0)
        return error_set(err, ERROR_UNAUTHENTICATED, "%s", guard->token_help);
    return true;
}

/* evhttp has one limit for all routes, which is the larger of our two. */
static bool take_body(const struct http_settings *settings, struct http_call *call,
                      struct error *err)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(call->request);
    size_t size = evbuffer_get_length(body);
    if (size > (size_t)settings->max_body_mb * MIB)
        return error_set(err, ERROR_TOO_LARGE, "The body is over %d MiB (--max-body-mb)",
                         settings->max_body_mb);
    call->body = (struct span){size > 0 ? (char *)evbuffer_pullup(body, -1) : "", size};
    return true;
}

static bool dispatch(struct http_call *call, const struct route_match *match, bool has_token,
                     struct error *err)
{
    const struct http_settings *settings = &call->server->settings;
    bool takes_uploads = match->route != NULL && match->api->takes_uploads;
    bool is_preflight;
    if (!guard_check_origin(&settings->guard, call->request, &is_preflight, err))
        return false;
    if (is_preflight) {
        evhttp_send_reply(call->request, HTTP_STATUS_NO_CONTENT, NULL, NULL);
        return true;
    }
    if (!has_token && !admit_without_token(&settings->guard, call, match->api, err))
        return false;
    if (match->route == NULL) {
        router_refuse(&call->server->router, call->request, call->path);
        return true;
    }
    return (takes_uploads || take_body(settings, call, err)) &&
           match->route->handle(match->arg, call, err);
}

static void on_request(struct evhttp_request *request, void *arg)
{
    struct http_server *server = arg;
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    trim_soon(server);
    char made_id[MADE_ID_SIZE];
    const char *request_id = choose_request_id(headers, made_id);
    evhttp_add_header(evhttp_request_get_output_headers(request), "X-Request-Id", request_id);

    struct error err;
    if (request->headers_size > (size_t)server->settings.max_header_kb * 1024) {
        error_set(&err, ERROR_LIMIT, "The headers are over %d KiB (--max-header-kb)",
                  server->settings.max_header_kb);
        http_reply_text(request, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE, err.text);
        return;
    }

    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    path = path != NULL ? path : "";
    bool has_token = guard_check_token(&server->settings.guard, headers, &path);
    const struct route_match match = router_match(&server->router, request, path);
    AUTO(freep) char *id = match.id;
    struct http_call call = {server, request, request_id, path, id, {0}};
    if (dispatch(&call, &match, has_token, &err))
        return;
    if (match.api != NULL && match.api->refuse != NULL)
        match.api->refuse(request, &err);
    else
        http_reply_error(request, &err);
}

static struct bufferevent *make_connection(struct event_base *base, void *server)
{
    trim_soon(server);
    struct bufferevent *connection = memory_check(bufferevent_socket_new(base, -1, 0));
    bufferevent_set_max_single_write(connection, SINGLE_WRITE_SIZE);
    return connection;
}

struct http_server *http_server_new(struct event_base *base, struct http_settings settings)
{
    struct http_server *server = NEW(struct http_server);
    server->settings = settings;
    server->trim = timer_new(base, trim_memory, NULL);
    server->http = memory_check(evhttp_new(base));
    evhttp_set_gencb(server->http, on_request, server);
    evhttp_set_bevcb(server->http, make_connection, server);
    evhttp_set_allowed_methods(server->http, UINT16_MAX); /* the router says which are not */
    evhttp_set_timeout(server->http, HTTP_IDLE_SECONDS);
    evhttp_set_max_headers_size(server->http, settings.max_header_kb * 1024L * HEADERS_SLACK);

    /* The limit on uploads is for the files alone, without the form around them. */
    long upload_mb = settings.max_upload_mb > 0 ? settings.max_upload_mb + UPLOAD_SLACK_MB : 0;
    evhttp_set_max_body_size(server->http, MAX(settings.max_body_mb, upload_mb) * MIB);

    /* Otherwise a client that sends too much sees a broken pipe, and not the 413. */
    evhttp_set_flags(server->http, EVHTTP_SERVER_LINGERING_CLOSE);
    return server;
}

void http_server_free(struct http_server *server)
{
    evhttp_free(server->http);
    event_free(server->trim);
    free(server);
}

void http_server_add_api(struct http_server *server, const struct http_api *api, void *arg)
{
    router_add(&server->router, api, arg);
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
