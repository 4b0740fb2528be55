#include "common/http/forwarding.h"

#include "common/http/reply.h"
#include "common/http/stream.h"
#include "common/http/tunnel.h"
#include "support/memory.h"

#include <fnmatch.h>

/* Headers. */

bool http_is_hop_header(const struct http_headers *headers, const char *name)
{
    static const char *const patterns[] = {
        "Connection", "Content-Length",    "Expect",  "Host", "Keep-Alive", "Proxy-*", "TE",
        "Trailer",    "Transfer-Encoding", "Upgrade",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return http_headers_have_token(headers, "Connection", name);
}

bool http_asks_for_websocket(const struct http_request *request)
{
    return request->method == HTTP_METHOD_GET && request->body_length == 0 &&
           http_headers_have_token(request->headers, "Connection", "upgrade") &&
           http_headers_have_token(request->headers, "Upgrade", "websocket");
}

void http_add_websocket_headers(struct http_headers *headers)
{
    http_headers_add(headers, "Connection", span_of("Upgrade"));
    http_headers_add(headers, "Upgrade", span_of("websocket"));
}

bool http_is_end_to_end_response_header(const struct http_head *response, const char *name)
{
    return !http_is_hop_header(&response->headers, name) && strcasecmp(name, "Date") != 0;
}

void http_confirm_upgrade(struct http_request *request, const struct http_head *response)
{
    if (response->status != HTTP_STATUS_SWITCHING_PROTOCOLS)
        return;
    http_set_header(request, "Connection", "Upgrade");
    http_set_header(request, "Upgrade", "websocket");
}

/* Forwarding the response. */

static void end(struct http_forwarding *forwarding, const struct error *failure)
{
    http_exchange_free(forwarding->exchange);
    forwarding->ended(forwarding, failure);
}

static void on_stream_gone(void *forwarding)
{
    end(forwarding, NULL);
}

/*
 * Closes the connection to the other server, so that it stops its work. The reply is not a 502,
 * because a client that has only half-closed would take that for the server's death.
 */
static void on_client_left(void *arg)
{
    struct http_forwarding *forwarding = arg;
    http_reply_client_left(forwarding->request);
    end(forwarding, NULL);
}

static void on_response_head(void *arg, const struct http_head *head)
{
    struct http_forwarding *forwarding = arg;
    forwarding->copy_response_headers(forwarding->request, head);
    if (head->status != HTTP_STATUS_SWITCHING_PROTOCOLS)
        forwarding->stream = http_stream_begin(forwarding->request, head->status, head->body_length,
                                               on_stream_gone, forwarding);
}

static void on_client_caught_up(void *arg)
{
    const struct http_forwarding *forwarding = arg;
    http_exchange_set_paused(forwarding->exchange, false);
}

static void on_response_body(void *arg, struct evbuffer *bytes)
{
    struct http_forwarding *forwarding = arg;
    http_stream_write_buffer(forwarding->stream, bytes);
    if (http_stream_is_behind(forwarding->stream, on_client_caught_up))
        http_exchange_set_paused(forwarding->exchange, true);
}

/* A response that has begun and is incomplete can only be broken off. */
static void on_response_ended(void *arg, int status, const struct error *err)
{
    struct http_forwarding *forwarding = arg;
    const struct error *failure = NULL;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        http_tunnel_to_exchange(forwarding->request, forwarding->exchange);
    else if (err == NULL)
        http_stream_end(forwarding->stream, span_of(""));
    else if (forwarding->stream != NULL)
        http_stream_abort(forwarding->stream);
    else
        failure = err;
    if (failure != NULL)
        http_body_listen(forwarding->request, NULL, NULL);
    end(forwarding, failure);
}

/* Forwarding the request. */

/* Forwards what has arrived of the body. While the other server is behind, the client must wait. */
static void forward_body(void *arg)
{
    const struct http_forwarding *forwarding = arg;
    if (http_exchange_is_behind(forwarding->exchange))
        return;
    struct evbuffer *bytes = memory_check(evbuffer_new());
    bool is_last = http_body_take(forwarding->request, bytes);
    http_exchange_write(forwarding->exchange, bytes, is_last);
    evbuffer_free(bytes);
}

/* The other server knows the limits on bodies, so it is the one to answer an Expect header. */
static void on_continue(void *arg)
{
    const struct http_forwarding *forwarding = arg;
    http_body_continue(forwarding->request);
}

void http_forward(struct http_forwarding *forwarding, struct http_client *client,
                  struct http_client_request message)
{
    static const struct http_client_observer observer = {
        .continued = on_continue,
        .caught_up = forward_body,
        .began = on_response_head,
        .received = on_response_body,
        .ended = on_response_ended,
    };
    struct http_request *request = forwarding->request;
    message.method = request->method;
    message.method_name = request->method_name;
    message.streams_body = true;
    message.streamed_length = request->body_length;
    forwarding->stream = NULL;
    forwarding->exchange = http_client_send(client, message, &observer, forwarding);
    http_on_client_left(request, on_client_left, forwarding);
    http_body_listen(request, forward_body, forwarding);
}
