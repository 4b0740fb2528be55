#include "server/workspace/rpc_stream.h"

#include "common/http/request.h"
#include "server/workspace/connect.h"
#include "support/timer.h"

#include <limits.h>

enum {
    DEFAULT_KEEPALIVE_S = 90
};

struct rpc_stream {
    struct http_stream *http;
    const struct rpc_stream_type *type;
    void *arg;
    long keepalive_ms;
    struct event *keepalive_timer;
    struct event *abort_timer; /* fires at the deadline, or at once after a failed send */
    struct error abort_error;  /* what the call fails with when abort_timer fires */
    bool has_send_failed;
    struct buffer frame; /* reused for every message */
};

/* Returns the header's number, clamped to the range from 0 to INT_MAX, or 0 if it is absent. */
static long header_number(struct http_request *request, const char *name)
{
    const char *text = http_header(request, name);
    if (text == NULL)
        return 0;
    long number = strtol(text, NULL, 10);
    if (number < 0)
        return 0;
    return number > INT_MAX ? INT_MAX : number;
}

long rpc_stream_timeout_ms(struct http_request *request)
{
    return header_number(request, "Connect-Timeout-Ms");
}

static void rpc_stream_free(struct rpc_stream *stream)
{
    event_free(stream->keepalive_timer);
    event_free(stream->abort_timer);
    buffer_free(&stream->frame);
    free(stream);
}

static void on_disconnected(void *arg)
{
    struct rpc_stream *stream = arg;
    stream->type->on_closed(stream->arg);
    rpc_stream_free(stream);
}

static void on_abort_timer(evutil_socket_t fd, short what, void *arg)
{
    struct rpc_stream *stream = arg;
    stream->type->on_closed(stream->arg);
    rpc_stream_end(stream, &stream->abort_error);
}

static void on_keepalive_timer(evutil_socket_t fd, short what, void *arg)
{
    struct rpc_stream *stream = arg;
    rpc_stream_send(stream, span_of(stream->type->keepalive_message));
}

struct rpc_stream *rpc_stream_open(struct event_base *base, struct http_request *request,
                                   const struct rpc_stream_type *type, void *arg)
{
    long keepalive_s = header_number(request, "Keepalive-Ping-Interval");
    long timeout_ms = rpc_stream_timeout_ms(request);
    struct rpc_stream *stream = NEW(struct rpc_stream);
    *stream = (struct rpc_stream){
        .http = http_stream_open(request, CONNECT_STREAM_CONTENT_TYPE, on_disconnected, stream),
        .type = type,
        .arg = arg,
        .keepalive_ms = (keepalive_s > 0 ? keepalive_s : DEFAULT_KEEPALIVE_S) * 1000,
        .keepalive_timer = timer_new(base, on_keepalive_timer, stream),
        .abort_timer = timer_new(base, on_abort_timer, stream),
    };
    error_set(&stream->abort_error, ERROR_TIMEOUT, "the call's timeout of %ld ms has passed",
              timeout_ms);
    if (timeout_ms > 0)
        timer_start(stream->abort_timer, timeout_ms);
    return stream;
}

void rpc_stream_send(struct rpc_stream *stream, struct span message)
{
    if (stream->has_send_failed)
        return;
    if (http_stream_is_full(stream->http, NULL)) {
        error_set(&stream->abort_error, ERROR_LIMIT, "the client has fallen too far behind");
        stream->has_send_failed = true;
        timer_start(stream->abort_timer, 0);
        return;
    }
    buffer_clear(&stream->frame);
    connect_add_frame(&stream->frame, message);
    http_stream_write(stream->http, buffer_span(&stream->frame));
    timer_start(stream->keepalive_timer, stream->keepalive_ms);
}

static void on_caught_up(void *arg)
{
    const struct rpc_stream *stream = arg;
    stream->type->on_caught_up(stream->arg);
}

bool rpc_stream_is_behind(struct rpc_stream *stream)
{
    return http_stream_is_behind(stream->http, on_caught_up);
}

void rpc_stream_end(struct rpc_stream *stream, const struct error *err)
{
    buffer_clear(&stream->frame);
    connect_add_end_frame(&stream->frame, stream->has_send_failed ? &stream->abort_error : err);
    http_stream_end(stream->http, buffer_span(&stream->frame));
    rpc_stream_free(stream);
}
