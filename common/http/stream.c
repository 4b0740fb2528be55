#include "common/http/stream.h"

#include "common/http/connection.h"
#include "common/http/reply.h"
#include "common/http/spool.h"
#include "support/log.h"
#include "support/memory.h"

enum {
    MEMORY_BACKLOG_SIZE = 4 * 1024 * 1024,
    SPOOL_BLOCK_SIZE = 256 * 1024, /* how much is written to the spool, or read back, at a time */
};

/* The backlog's oldest bytes are in the socket's output, the next in `spool`, then in `newest`. */
struct http_stream {
    struct server_request *request;
    enum body_framing framing;
    struct spool spool;
    struct evbuffer *newest;
    bool is_ended; /* its writer is done with it */

    http_callback *gone;
    http_callback *caught_up; /* may be NULL */
    http_callback *has_room;  /* may be NULL */
    void *arg;
};

static void stream_free(struct http_stream *stream)
{
    stream->request->on_left = stream->request->on_drained = (struct request_callback){0};
    spool_clear(&stream->spool);
    evbuffer_free(stream->newest);
    free(stream);
}

void http_stream_abort(struct http_stream *stream)
{
    struct server_request *request = stream->request;
    stream_free(stream);
    connection_abort_reply(request);
}

static void abort_and_tell_writer(void *arg)
{
    struct http_stream *stream = arg;
    if (!stream->is_ended)
        stream->gone(stream->arg);
    http_stream_abort(stream);
}

/* Returns the socket's output buffer, or NULL if the connection has closed. */
static struct evbuffer *output_of(const struct http_stream *stream)
{
    struct http_connection *connection = stream->request->connection;
    return connection != NULL ? connection_transport(connection)->output : NULL;
}

static bool has_only_output(const struct http_stream *stream)
{
    return spool_is_empty(&stream->spool) && evbuffer_get_length(stream->newest) == 0;
}

/* Moves whole blocks from `newest` to the spool. If the disk fails, they stay in memory. */
static void spill_to_disk(struct http_stream *stream)
{
    while (evbuffer_get_length(stream->newest) >= SPOOL_BLOCK_SIZE &&
           spool_has_room(&stream->spool, SPOOL_BLOCK_SIZE)) {
        const char *block = (char *)evbuffer_pullup(stream->newest, SPOOL_BLOCK_SIZE);
        struct error ignored;
        if (!spool_add(&stream->spool, (struct span){block, SPOOL_BLOCK_SIZE}, &ignored))
            return;
        evbuffer_drain(stream->newest, SPOOL_BLOCK_SIZE);
    }
}

static bool is_full(const struct http_stream *stream)
{
    return evbuffer_get_length(stream->newest) >= SPOOL_BLOCK_SIZE;
}

static void finish(struct http_stream *stream)
{
    struct server_request *request = stream->request;
    stream_free(stream);
    connection_end_reply(request);
}

static void resume_writer(struct http_stream *stream, http_callback **resume)
{
    http_callback *callback = *resume;
    *resume = NULL;
    callback(stream->arg);
}

/* The socket has taken all of the output buffer, so this refills it from the backlog. */
static void on_drained(void *arg)
{
    struct http_stream *stream = arg;
    struct evbuffer *output = output_of(stream);
    struct error err;
    if (spool_is_empty(&stream->spool)) {
        evbuffer_add_buffer(output, stream->newest);
    } else if (spool_take(&stream->spool, output, SPOOL_BLOCK_SIZE, &err)) {
        spill_to_disk(stream);
    } else {
        log_line("%s", err.text);
        abort_and_tell_writer(stream); /* otherwise the body would have a gap in it */
        return;
    }

    stream->request->on_drained = (struct request_callback){on_drained, stream};
    if (stream->is_ended && has_only_output(stream))
        finish(stream);
    else if (stream->has_room != NULL && !is_full(stream))
        resume_writer(stream, &stream->has_room);
    else if (stream->caught_up != NULL && evbuffer_get_length(output) == 0)
        resume_writer(stream, &stream->caught_up);
}

struct http_stream *http_stream_begin(struct http_request *request, int status, int64_t body_length,
                                      http_callback *gone, void *arg)
{
    /* Without this header, nginx in front of us would hold the body back until its buffer fills. */
    if (body_length == HTTP_UNKNOWN_LENGTH)
        http_set_header(request, "X-Accel-Buffering", "no");

    struct http_stream *stream = NEW(struct http_stream);
    *stream = (struct http_stream){
        .request = server_request_of(request),
        .framing = connection_start_reply(server_request_of(request), status, body_length),
        .spool = SPOOL_EMPTY,
        .newest = memory_check(evbuffer_new()),
        .gone = gone,
        .arg = arg,
    };
    stream->request->on_drained = (struct request_callback){on_drained, stream};
    http_on_client_left(request, abort_and_tell_writer, stream);
    return stream;
}

struct http_stream *http_stream_open(struct http_request *request, const char *content_type,
                                     http_callback *gone, void *arg)
{
    http_set_header(request, "Content-Type", "%s", content_type);
    return http_stream_begin(request, HTTP_STATUS_OK, HTTP_UNKNOWN_LENGTH, gone, arg);
}

/* Returns the buffer to which the next bytes of the body go, or NULL if they are to be dropped. */
static struct evbuffer *destination_of(const struct http_stream *stream)
{
    struct evbuffer *output = output_of(stream);
    if (output == NULL || stream->framing == FRAMING_NO_BODY)
        return NULL;
    bool has_room = has_only_output(stream) && evbuffer_get_length(output) < MEMORY_BACKLOG_SIZE;
    return has_room ? output : stream->newest;
}

void http_stream_write(struct http_stream *stream, struct span bytes)
{
    struct evbuffer *out = destination_of(stream);
    if (out == NULL || bytes.size == 0)
        return;
    if (stream->framing == FRAMING_CHUNKED)
        evbuffer_add_printf(out, "%zx\r\n", bytes.size);
    evbuffer_add(out, bytes.data, bytes.size);
    if (stream->framing == FRAMING_CHUNKED)
        evbuffer_add(out, "\r\n", 2);
    spill_to_disk(stream);
}

void http_stream_write_buffer(struct http_stream *stream, struct evbuffer *bytes)
{
    struct evbuffer *out = destination_of(stream);
    if (out != NULL)
        http_frame_body(out, bytes, stream->framing == FRAMING_CHUNKED);
    else
        evbuffer_drain(bytes, SIZE_MAX);
    spill_to_disk(stream);
}

bool http_stream_is_behind(struct http_stream *stream, http_callback *resume)
{
    const struct evbuffer *output = output_of(stream);
    bool is_behind = !has_only_output(stream) ||
                     (output != NULL && evbuffer_get_length(output) >= HTTP_BUFFERED_BODY_SIZE);
    stream->caught_up = is_behind ? resume : NULL;
    return is_behind;
}

bool http_stream_is_full(struct http_stream *stream, http_callback *resume)
{
    stream->has_room = is_full(stream) ? resume : NULL;
    return is_full(stream);
}

void http_stream_end(struct http_stream *stream, struct span last)
{
    http_stream_write(stream, last);
    struct evbuffer *out = destination_of(stream);
    if (out != NULL && stream->framing == FRAMING_CHUNKED)
        evbuffer_add(out, HTTP_LAST_CHUNK, strlen(HTTP_LAST_CHUNK));

    stream->is_ended = true;
    stream->request->on_body = (struct request_callback){0};
    stream->caught_up = stream->has_room = NULL;
    if (has_only_output(stream))
        finish(stream);
}
