#include "server/e2b/event_stream.h"

#include "common/http/reply.h"
#include "common/http/stream.h"
#include "server/contexts/event_log.h"
#include "support/timer.h"

#include <inttypes.h>

enum {
    KEEPALIVE_MS = 5000
};

struct event_stream {
    struct event_sink sink;
    enum event_stream_type type;
    struct http_stream *http;
    struct event *keepalive;
};

static void event_stream_free(struct event_stream *stream)
{
    event_free(stream->keepalive);
    free(stream);
}

static void write_bytes(struct event_stream *stream, struct span bytes)
{
    http_stream_write(stream->http, bytes);
    timer_start(stream->keepalive, KEEPALIVE_MS);
}

static void write_lines(struct event_sink *sink, struct span lines)
{
    struct event_stream *stream = CONTAINER_OF(sink, struct event_stream, sink);
    if (stream->type != EVENT_STREAM_SSE) {
        write_bytes(stream, lines);
        return;
    }
    AUTO(buffer_free) struct buffer messages = {0};
    for (struct span line; span_next_line(&lines, &line);) {
        buffer_printf(&messages, "id: %" PRId64 "\ndata: ", event_log_seq_of(line));
        buffer_add(&messages, line.data, line.size);
        buffer_add_text(&messages, "\n");
    }
    write_bytes(stream, buffer_span(&messages));
}

static void on_room(void *arg)
{
    struct event_stream *stream = arg;
    event_sink_resume(&stream->sink);
}

static bool is_full(struct event_sink *sink)
{
    struct event_stream *stream = CONTAINER_OF(sink, struct event_stream, sink);
    if (stream->type == EVENT_STREAM_DIRECT)
        return http_stream_is_full(stream->http, on_room);
    return http_stream_is_behind(stream->http, on_room);
}

static void end_stream(struct event_sink *sink, struct span lines)
{
    struct event_stream *stream = CONTAINER_OF(sink, struct event_stream, sink);
    http_stream_end(stream->http, lines);
    event_stream_free(stream);
}

static void on_client_disconnected(void *arg)
{
    struct event_stream *stream = arg;
    event_sink_disconnect(&stream->sink);
    event_stream_free(stream);
}

static void send_keepalive(evutil_socket_t fd, short what, void *arg)
{
    struct event_stream *stream = arg;
    bool is_sse = stream->type == EVENT_STREAM_SSE;
    write_bytes(stream, span_of(is_sse ? ": keepalive\n\n" : "{\"type\":\"keepalive\"}\n"));
}

struct event_sink *event_stream_open(struct http_request *request, enum event_stream_type type)
{
    static const struct event_sink_ops ops = {
        .write = write_lines, .is_full = is_full, .end = end_stream};

    const char *content_type =
        type == EVENT_STREAM_SSE ? "text/event-stream" : "application/x-ndjson";
    if (type != EVENT_STREAM_DIRECT)
        http_set_header(request, "Cache-Control", "no-store");
    struct event_stream *stream = NEW(struct event_stream);
    *stream = (struct event_stream){
        .sink.ops = &ops,
        .type = type,
        .http = http_stream_open(request, content_type, on_client_disconnected, stream),
        .keepalive = timer_new(request->base, send_keepalive, stream),
    };
    timer_start(stream->keepalive, KEEPALIVE_MS);
    return &stream->sink;
}
