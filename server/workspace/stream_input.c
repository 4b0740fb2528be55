/*
 * Handles process.Process/StreamInput, whose request body stays open. Its first message names a
 * command, and each later one carries input for that command, which is delivered as it arrives.
 * The reply is sent when the body ends, or at the first error.
 */
#include "common/http/reply.h"
#include "server/workspace/connect.h"
#include "server/workspace/process_service.h"
#include "support/timer.h"

enum {
    MAX_MESSAGE_MB = 16,

    /* While the command has this much input still to read, the client is made to wait. */
    MAX_UNREAD_SIZE = 1024 * 1024,
    RETRY_MS = 5,
};

struct input_stream {
    struct workspace *workspace;
    struct http_request *request;
    struct evbuffer *frames; /* received, and not yet handled */
    json_t *selector;        /* names the command by its pid; NULL before the first message */
    struct event *retry;
    bool has_client_left;
};

static void finish(struct input_stream *stream, const struct error *err)
{
    struct buffer reply = {0};
    if (err == NULL)
        connect_add_frame(&reply, span_of("{}"));
    connect_add_end_frame(&reply, err);
    http_reply_buffer(stream->request, HTTP_STATUS_OK, CONNECT_STREAM_CONTENT_TYPE, &reply);

    evbuffer_free(stream->frames);
    json_decref(stream->selector);
    event_free(stream->retry);
    free(stream);
}

static bool handle_message(struct input_stream *stream, struct span frame, struct error *err)
{
    struct span text;
    if (!connect_parse_frame(frame, &text, err))
        return false;
    json_auto_t *message = NULL;
    if (!connect_parse_message(text, &message, err))
        return false;
    const json_t *start = connect_get(message, "start");
    const json_t *data = connect_get(message, "data");
    struct command *command;

    if (json_is_object(start)) {
        if (!process_service_find(stream->workspace, connect_get(start, "process"), &command, err))
            return false;
        json_decref(stream->selector);
        stream->selector = memory_check(json_pack("{si}", "pid", command->pid));
    } else if (json_is_object(data)) {
        if (stream->selector == NULL)
            return error_set(err, ERROR_INVALID, "the first message must be a start");
        if (!process_service_find(stream->workspace, stream->selector, &command, err))
            return false;
        return process_service_write_input(command, connect_get(data, "input"), err);
    }
    return true; /* any other message is a keepalive */
}

/* Handles each frame that has arrived whole. */
static bool handle_frames(struct input_stream *stream, struct error *err)
{
    struct evbuffer *frames = stream->frames;
    while (evbuffer_get_length(frames) >= CONNECT_FRAME_HEADER_SIZE) {
        size_t size =
            connect_frame_size((char *)evbuffer_pullup(frames, CONNECT_FRAME_HEADER_SIZE));
        if (size - CONNECT_FRAME_HEADER_SIZE > (size_t)MAX_MESSAGE_MB * 1024 * 1024)
            return error_set(err, ERROR_TOO_LARGE, "a message is over %d MiB", MAX_MESSAGE_MB);
        if (size > evbuffer_get_length(frames))
            break;
        struct span frame = {(char *)evbuffer_pullup(frames, (ev_ssize_t)size), size};
        if (!handle_message(stream, frame, err))
            return false;
        evbuffer_drain(frames, size);
    }
    return true;
}

static bool is_command_behind(const struct input_stream *stream)
{
    struct command *command;
    struct error ignored;
    if (stream->selector == NULL ||
        !process_service_find(stream->workspace, stream->selector, &command, &ignored))
        return false;
    return pipes_queued_input_size(command->pipes) >= MAX_UNREAD_SIZE;
}

static void read_body(void *arg)
{
    struct input_stream *stream = arg;
    if (!stream->has_client_left && is_command_behind(stream)) {
        timer_start(stream->retry, RETRY_MS);
        return;
    }

    bool is_last = http_body_take(stream->request, stream->frames);
    struct error err;
    if (!handle_frames(stream, &err)) {
        finish(stream, &err);
    } else if (is_last && evbuffer_get_length(stream->frames) == 0) {
        finish(stream, NULL);
    } else if (is_last || stream->has_client_left) {
        error_set(&err, ERROR_MALFORMED, "the body was cut off");
        finish(stream, &err);
    }
}

static void on_retry(evutil_socket_t fd, short what, void *stream)
{
    read_body(stream);
}

static void on_client_left(void *arg)
{
    struct input_stream *stream = arg;
    stream->has_client_left = true;
    read_body(stream);
}

bool process_service_stream_input(void *workspace, struct http_request *request, struct error *err)
{
    struct input_stream *stream = NEW(struct input_stream);
    *stream = (struct input_stream){
        .workspace = workspace,
        .request = request,
        .frames = memory_check(evbuffer_new()),
        .retry = timer_new(request->base, on_retry, stream),
    };
    http_body_allow_idle(request);
    http_body_continue(request);
    http_on_client_left(request, on_client_left, stream);
    http_body_listen(request, read_body, stream);
    return true;
}
