#include "gateway/proxy/forward.h"

#include "common/http/reply.h"
#include "common/http/stream.h"
#include "common/http/tunnel.h"
#include "gateway/proxy/failures.h"
#include "support/memory.h"

/* A client's request that has been forwarded to a sandbox, and is not completely answered yet. */
struct proxied {
    struct http_request *request;
    const struct sandbox_pool *pool;
    char sandbox_id[SANDBOX_ID_SIZE];
    int port;
    response_header_copier *copy_response_headers;
    struct http_exchange *exchange;
    struct http_stream *stream; /* NULL until the response begins, and for an upgrade */
};

/* Forwarding the response. */

static void proxied_free(void *arg)
{
    struct proxied *proxied = arg;
    http_exchange_free(proxied->exchange);
    free(proxied);
}

/*
 * Closes the connection to the sandbox, which interrupts a cell or discards an upload. The reply is
 * not a 502, because a client that has only half-closed would take that for its sandbox's death.
 */
static void on_client_left(void *arg)
{
    struct proxied *proxied = arg;
    http_reply_client_left(proxied->request);
    proxied_free(proxied);
}

static void on_response_head(void *arg, const struct http_head *head)
{
    struct proxied *proxied = arg;
    proxied->copy_response_headers(proxied->request, head);
    if (head->status != HTTP_STATUS_SWITCHING_PROTOCOLS)
        proxied->stream = http_stream_begin(proxied->request, head->status, head->body_length,
                                            proxied_free, proxied);
}

static void on_client_caught_up(void *arg)
{
    const struct proxied *proxied = arg;
    http_exchange_set_paused(proxied->exchange, false);
}

static void on_response_body(void *arg, struct evbuffer *bytes)
{
    struct proxied *proxied = arg;
    http_stream_write_buffer(proxied->stream, bytes);
    if (http_stream_is_behind(proxied->stream, on_client_caught_up))
        http_exchange_set_paused(proxied->exchange, true);
}

/* Answers a request that has failed although its sandbox is alive. */
static void reply_failure(const struct proxied *proxied, const struct error *cause)
{
    if (proxied->port != 0)
        failures_reply_port_error(proxied->request, proxied->sandbox_id, proxied->port, cause);
    else
        failures_reply_error(proxied->request, cause);
}

static void on_health_checked(void *arg, int status, const struct error *err)
{
    struct proxied *proxied = arg;
    if (err != NULL && err->kind == ERROR_UPSTREAM_GONE) {
        failures_reply_not_found(proxied->request, proxied->sandbox_id);
    } else {
        struct error why;
        error_set(&why, ERROR_SYSTEM, "its server closed the connection without a reply");
        reply_failure(proxied, &why);
    }
    proxied_free(proxied);
}

/*
 * Answers a request on which the sandbox's server has hung up. Usually the sandbox has died, which
 * the pool may not know yet. But the server may have dropped only this one connection, so the
 * sandbox counts as gone only if a health check finds no server either.
 */
static void explain_hang_up(struct proxied *proxied)
{
    static const struct http_client_observer observer = {.ended = on_health_checked};
    const struct sandbox *sandbox = sandbox_pool_find(proxied->pool, proxied->sandbox_id);
    if (sandbox == NULL) {
        failures_reply_not_found(proxied->request, proxied->sandbox_id);
        proxied_free(proxied);
        return;
    }
    const struct http_client_request check = {.method = HTTP_METHOD_GET, .target = "/health"};
    http_exchange_free(proxied->exchange);
    proxied->exchange = http_client_send(sandbox->upstream, check, &observer, proxied);
}

/*
 * Finishes the reply to the client. A response that has begun and is incomplete can only be broken
 * off. The SDKs then request /health, and learn from it whether the sandbox is gone.
 */
static void on_response_ended(void *arg, int status, const struct error *err)
{
    struct proxied *proxied = arg;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
        http_tunnel_to_exchange(proxied->request, proxied->exchange);
    } else if (err == NULL) {
        http_stream_end(proxied->stream, span_of(""));
    } else if (proxied->stream != NULL) {
        http_stream_abort(proxied->stream);
    } else if (err->kind == ERROR_UPSTREAM_GONE) {
        explain_hang_up(proxied);
        return;
    } else {
        reply_failure(proxied, err);
    }
    proxied_free(proxied);
}

/* Forwarding the request. */

/* Forwards what has arrived of the body. While the sandbox is behind, the client must wait. */
static void forward_body(void *arg)
{
    const struct proxied *proxied = arg;
    if (http_exchange_is_behind(proxied->exchange))
        return;
    struct evbuffer *bytes = memory_check(evbuffer_new());
    bool is_last = http_body_take(proxied->request, bytes);
    http_exchange_write(proxied->exchange, bytes, is_last);
    evbuffer_free(bytes);
}

/* The sandbox's server knows the limits on bodies, so it is the one to answer an Expect header. */
static void on_continue(void *arg)
{
    const struct proxied *proxied = arg;
    http_body_continue(proxied->request);
}

void forward_request(struct http_request *request, struct forward_options options)
{
    static const struct http_client_observer observer = {
        .continued = on_continue,
        .caught_up = forward_body,
        .began = on_response_head,
        .received = on_response_body,
        .ended = on_response_ended,
    };
    struct http_client_request message = options.message;
    message.method = request->method;
    message.method_name = request->method_name;
    message.streams_body = true;
    message.streamed_length = request->body_length;

    struct proxied *proxied = NEW(struct proxied);
    proxied->request = request;
    proxied->pool = options.pool;
    memcpy(proxied->sandbox_id, options.sandbox->record.id, sizeof proxied->sandbox_id);
    proxied->port = options.port;
    proxied->copy_response_headers = options.copy_response_headers;
    proxied->exchange = http_client_send(options.sandbox->upstream, message, &observer, proxied);
    http_on_client_left(request, on_client_left, proxied);
    http_body_listen(request, forward_body, proxied);
}
