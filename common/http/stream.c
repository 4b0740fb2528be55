#include "common/http/stream.h"

#include "common/http/reply.h"
#include "common/http/spool.h"
#include "support/log.h"
#include "support/memory.h"

#include <event2/bufferevent.h>
#include <event2/http_struct.h>
#include <sys/socket.h>

enum {
    MEMORY_BACKLOG_SIZE = 4 * 1024 * 1024,
    BEHIND_SIZE = 1024 * 1024,
    REFILL_SIZE = 1024 * 1024,
    READ_AHEAD_SIZE = 64 * 1024,
};

struct http_stream {
    struct http_server *server;
    struct evhttp_request *request;
    struct evhttp_connection *connection;
    struct bufferevent *socket;
    struct evbuffer *chunk;
    struct spool spool;
    struct buffer last;
    enum {
        STREAM_OPEN,
        STREAM_ENDING, /* its writer is done, its spool is not */
        STREAM_BROKEN, /* its writer has given up, and the connection is closing */
        STREAM_ENDED,  /* evhttp has it all, and owns the request */
    } state;
    void (*gone)(void *arg);
    void (*caught_up)(void *arg);
    void *arg;
};

static void stream_free(struct http_stream *stream)
{
    http_server_count_stream(stream->server, -1);
    evbuffer_free(stream->chunk);
    spool_clear(&stream->spool);
    buffer_free(&stream->last);
    free(stream);
}

static void on_closed(struct evhttp_connection *connection, void *arg)
{
    struct http_stream *stream = arg;

    /* evhttp detaches an unfinished request from a failed connection and leaves it to us. */
    if (stream->state != STREAM_ENDED && evhttp_request_get_connection(stream->request) == NULL)
        evhttp_send_reply_end(stream->request);
    if (stream->state == STREAM_OPEN)
        stream->gone(stream->arg);
    stream_free(stream);
}

/* The connection goes on to its next request, so it gets its usual settings back. */
static void on_sent(struct evhttp_request *request, void *arg)
{
    struct http_stream *stream = arg;
    const struct timeval idle = {.tv_sec = HTTP_IDLE_SECONDS};
    evhttp_connection_set_closecb(stream->connection, NULL, NULL);
    bufferevent_set_timeouts(stream->socket, &idle, &idle);
    bufferevent_setwatermark(stream->socket, EV_READ, 0, 0);
    stream_free(stream);
}

struct http_stream *http_stream_open(const struct http_call *call, const char *content_type,
                                     void (*gone)(void *arg), void *arg)
{
    http_set_header(call->request, "Content-Type", "%s", content_type);
    return http_stream_begin(call->server, call->request, HTTP_STATUS_OK, gone, arg);
}

struct http_stream *http_stream_begin(struct http_server *server, struct evhttp_request *request,
                                      int status, void (*gone)(void *arg), void *arg)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    struct http_stream *stream = NEW(struct http_stream);
    *stream = (struct http_stream){
        .server = server,
        .request = request,
        .connection = connection,
        .socket = evhttp_connection_get_bufferevent(connection),
        .chunk = memory_check(evbuffer_new()),
        .spool = SPOOL_EMPTY,
        .gone = gone,
        .arg = arg,
    };
    http_server_count_stream(stream->server, +1);

    /* HTTP/1.0 has no chunks, so only closing the connection can end the body. */
    if (request->minor == 0)
        evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection");
    evhttp_send_reply_start(request, status, NULL);
    evhttp_connection_set_closecb(connection, on_closed, stream);
    evhttp_request_set_on_complete_cb(request, on_sent, stream);

    /* Reading is how we see the client leave. It may be silent for ever, but not send for ever. */
    bufferevent_set_timeouts(stream->socket, NULL, &(struct timeval){.tv_sec = HTTP_IDLE_SECONDS});
    bufferevent_setwatermark(stream->socket, EV_READ, 0, READ_AHEAD_SIZE);
    bufferevent_enable(stream->socket, EV_READ);
    return stream;
}

static void finish(struct http_stream *stream, struct span last)
{
    stream->state = STREAM_ENDED;
    evbuffer_add(stream->chunk, last.data, last.size);
    evhttp_send_reply_chunk(stream->request, stream->chunk);
    evhttp_send_reply_end(stream->request);
}

static void on_drained(struct evhttp_connection *connection, void *arg)
{
    struct http_stream *stream = arg;
    struct error err;
    if (spool_is_empty(&stream->spool)) {
        if (stream->state == STREAM_ENDING)
            finish(stream, buffer_span(&stream->last));
        else if (stream->state == STREAM_OPEN && stream->caught_up != NULL)
            stream->caught_up(stream->arg);
    } else if (spool_take(&stream->spool, stream->chunk, REFILL_SIZE, &err)) {
        evhttp_send_reply_chunk_with_cb(stream->request, stream->chunk, on_drained, stream);
    } else {
        /* A broken connection tells the client more than a body with a hole would. */
        log_line("%s", err.text);
        shutdown(bufferevent_getfd(stream->socket), SHUT_RDWR);
    }
}

static size_t backlog_size(const struct http_stream *stream)
{
    return evbuffer_get_length(bufferevent_get_output(stream->socket));
}

bool http_stream_is_behind(struct http_stream *stream, void (*caught_up)(void *arg))
{
    bool is_behind = backlog_size(stream) >= BEHIND_SIZE || !spool_is_empty(&stream->spool);
    stream->caught_up = is_behind ? caught_up : NULL;
    return is_behind;
}

bool http_stream_write(struct http_stream *stream, struct span bytes, struct error *err)
{
    if (backlog_size(stream) >= MEMORY_BACKLOG_SIZE || !spool_is_empty(&stream->spool))
        return spool_add(&stream->spool, bytes, err);

    evbuffer_add(stream->chunk, bytes.data, bytes.size);
    evhttp_send_reply_chunk_with_cb(stream->request, stream->chunk, on_drained, stream);
    return true;
}

void http_stream_end(struct http_stream *stream, struct span last)
{
    if (spool_is_empty(&stream->spool)) {
        finish(stream, last);
    } else {
        stream->state = STREAM_ENDING;
        buffer_add(&stream->last, last.data, last.size);
    }
}

/* What fits in the socket still goes out; evhttp then finds it closed, and on_closed follows. */
void http_stream_abort(struct http_stream *stream)
{
    int fd = bufferevent_getfd(stream->socket);
    struct evbuffer *unsent = bufferevent_get_output(stream->socket);
    stream->state = STREAM_BROKEN;
    evbuffer_unfreeze(unsent, 1);
    evbuffer_write(unsent, fd);
    evbuffer_freeze(unsent, 1);
    shutdown(fd, SHUT_RDWR);
}
