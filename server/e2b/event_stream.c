#include "server/e2b/event_stream.h"

#include "common/http/stream.h"
#include "protocol/emit.h"
#include "support/timer.h"

enum {
    KEEPALIVE_MS = 5000
};

struct event_stream {
    struct event_sink sink;
    struct http_stream *http;
    struct event *keepalive;
};

static void event_stream_free(struct event_stream *stream)
{
    event_free(stream->keepalive);
    free(stream);
}

static void write_lines(struct event_sink *sink, struct span lines)
{
    struct event_stream *stream = CONTAINER_OF(sink, struct event_stream, sink);
    http_stream_write(stream->http, lines);
    timer_start(stream->keepalive, KEEPALIVE_MS);
}

static void on_room(void *arg)
{
    struct event_stream *stream = arg;
    event_sink_resume(&stream->sink);
}

static bool is_full(struct event_sink *sink)
{
    struct event_stream *stream = CONTAINER_OF(sink, struct event_stream, sink);
    return http_stream_is_full(stream->http, on_room);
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
    AUTO(buffer_free) struct buffer line = {0};
    emit_object_of(&line, "type", span_of("keepalive"));
    buffer_add_text(&line, "\n");
    write_lines(&stream->sink, buffer_span(&line));
}

struct event_sink *event_stream_open(struct http_request *request)
{
    static const struct event_sink_ops ops = {
        .write = write_lines, .is_full = is_full, .end = end_stream};

    struct event_stream *stream = NEW(struct event_stream);
    *stream = (struct event_stream){
        .sink.ops = &ops,
        .http = http_stream_open(request, "application/x-ndjson", on_client_disconnected, stream),
        .keepalive = timer_new(request->base, send_keepalive, stream),
    };
    timer_start(stream->keepalive, KEEPALIVE_MS);
    return &stream->sink;
}
