#include "common/http/client.h"

#include "support/timer.h"

#include <event2/buffer.h>
#include <limits.h>
#include <netdb.h>
#include <sys/param.h>

enum {
    HTTP_PORT = 80,
    MOST_REFUSAL_SIZE = 1000,
};

/* The first IPv4 address, since servers that have only one kind mostly have that. */
static bool look_up(const char *host, char **address, struct error *err)
{
    struct addrinfo *all;
    int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all);
    if (code != 0)
        return error_set(err, ERROR_INVALID, "cannot find %s: %s", host, gai_strerror(code));
    const struct addrinfo *chosen = all;
    while (chosen->ai_family != AF_INET && chosen->ai_next != NULL)
        chosen = chosen->ai_next;
    char text[NI_MAXHOST] = "";
    getnameinfo(chosen->ai_addr, chosen->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(all);
    *address = text_copy(text);
    return true;
}

static void uri_freep(struct evhttp_uri **uri)
{
    if (*uri != NULL)
        evhttp_uri_free(*uri);
}

/* The messages leave the path out, since it may hold a token. */
bool endpoint_parse(const char *url, struct endpoint *endpoint, struct error *err)
{
    AUTO(freep) char *whole = text_format("%s%s", strstr(url, "://") != NULL ? "" : "http://", url);
    AUTO(uri_freep) struct evhttp_uri *uri = evhttp_uri_parse(whole);
    const char *host = uri != NULL ? evhttp_uri_get_host(uri) : NULL;
    if (host == NULL || host[0] == '\0' || strcasecmp(evhttp_uri_get_scheme(uri), "http") != 0)
        return error_set(err, ERROR_INVALID, "it must look like http://HOST:PORT");

    const char *path = evhttp_uri_get_path(uri);
    size_t path_size = strlen(path);
    while (path_size > 0 && path[path_size - 1] == '/')
        path_size--;
    int port = evhttp_uri_get_port(uri) >= 0 ? evhttp_uri_get_port(uri) : HTTP_PORT;
    *endpoint = (struct endpoint){
        .authority = text_format("%s:%d", host, port),
        .prefix = memory_check(strndup(path, path_size)),
        .port = port,
    };
    AUTO(freep) char *name = host[0] == '[' ? strndup(host + 1, strlen(host) - 2) : strdup(host);
    return look_up(memory_check(name), &endpoint->address, err);
}

void endpoint_free(struct endpoint *endpoint)
{
    free(endpoint->authority);
    free(endpoint->prefix);
    free(endpoint->address);
}

struct client_call {
    const struct endpoint *endpoint;
    const struct client_observer *observer;
    void *arg;
    struct evhttp_connection *connection;
    struct event *end; /* the deadline, and the way out of evhttp's callbacks */
    bool has_header;
    struct buffer refusal;
    bool has_failed;
    struct error failure;
};

static void on_end(evutil_socket_t fd, short what, void *arg)
{
    struct client_call *call = arg;
    evhttp_connection_free(call->connection);
    call->connection = NULL;
    struct error failure = call->failure;
    call->observer->ended(call->arg, call->has_failed ? &failure : NULL);
}

static void on_piece(struct evhttp_request *request, void *arg)
{
    struct client_call *call = arg;
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    struct span bytes = {(char *)evbuffer_pullup(body, -1), evbuffer_get_length(body)};
    call->has_header = true;
    if (evhttp_request_get_response_code(request) == HTTP_STATUS_OK)
        call->observer->received(call->arg, bytes);
    else
        buffer_add(&call->refusal, bytes.data,
                   MIN(bytes.size, MOST_REFUSAL_SIZE - call->refusal.size));
}

/* libevent and proxies refuse with a page of HTML, which says no more than the status line. */
static const char *find_reason(struct client_call *call, struct evhttp_request *request)
{
    const char *body = buffer_text(&call->refusal);
    const char *phrase = evhttp_request_get_response_code_line(request);
    return (body[0] == '<' || body[0] == '\0') && phrase != NULL ? phrase : body;
}

static void on_reply(struct evhttp_request *request, void *arg)
{
    struct client_call *call = arg;
    int status = request != NULL ? evhttp_request_get_response_code(request) : 0;
    call->has_failed = status != HTTP_STATUS_OK;
    if (status != 0)
        error_set(&call->failure, ERROR_INVALID, "%s (HTTP %d)", find_reason(call, request),
                  status);
    else if (call->has_header)
        error_set(&call->failure, ERROR_SYSTEM, "the reply from %s broke off",
                  call->endpoint->authority);
    else
        error_set(&call->failure, ERROR_UNAVAILABLE, "nothing answers at %s",
                  call->endpoint->authority);
    timer_start(call->end, 0);
}

static struct evhttp_request *make_request(struct client_call *call, struct client_request given)
{
    struct evhttp_request *request = memory_check(evhttp_request_new(on_reply, call));
    evhttp_request_set_chunked_cb(request, on_piece);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Host", call->endpoint->authority);
    if (given.token != NULL && strpbrk(given.token, "\r\n") == NULL)
        evhttp_add_header(headers, given.token_header, given.token);
    if (given.json.size > 0) {
        evhttp_add_header(headers, "Content-Type", "application/json");
        evbuffer_add(evhttp_request_get_output_buffer(request), given.json.data, given.json.size);
    }
    return request;
}

struct client_call *client_send(struct event_base *base, const struct endpoint *endpoint,
                                struct client_request request,
                                const struct client_observer *observer, void *arg)
{
    struct client_call *call = NEW(struct client_call);
    *call = (struct client_call){
        .endpoint = endpoint,
        .observer = observer,
        .arg = arg,
        .connection = memory_check(
            evhttp_connection_base_new(base, NULL, endpoint->address, (uint16_t)endpoint->port)),
        .end = timer_new(base, on_end, call),
        .has_failed = true,
    };
    error_set(&call->failure, ERROR_UNAVAILABLE, "%s did not answer in %d ms", endpoint->authority,
              request.deadline_ms);
    if (request.deadline_ms > 0)
        timer_start(call->end, request.deadline_ms);
    evhttp_connection_set_timeout(call->connection, INT_MAX); /* a request may wait in a queue */
    if (request.max_size > 0)
        evhttp_connection_set_max_body_size(call->connection, (ev_ssize_t)request.max_size);

    AUTO(freep) char *path = text_format("%s%s", endpoint->prefix, request.path);
    if (evhttp_make_request(call->connection, make_request(call, request), request.method, path) <
        0)
        on_reply(NULL, call);
    return call;
}

void client_call_free(struct client_call *call)
{
    if (call == NULL)
        return;
    if (call->connection != NULL)
        evhttp_connection_free(call->connection);
    event_free(call->end);
    buffer_free(&call->refusal);
    free(call);
}
