#include "server/workspace/event_backlog.h"

#include "common/http/reply.h"
#include "protocol/emit.h"

enum {
    MAX_UNCOLLECTED_MB = 32
};

bool event_backlog_add(struct event_backlog *backlog, const char *event, struct error *err)
{
    if (backlog->events.size - backlog->sent_size > (size_t)MAX_UNCOLLECTED_MB * 1024 * 1024)
        return error_set(err, ERROR_LIMIT, "over %d MiB of events went uncollected",
                         MAX_UNCOLLECTED_MB);
    buffer_add(&backlog->events, event, strlen(event) + 1);
    return true;
}

bool event_backlog_is_empty(const struct event_backlog *backlog)
{
    return backlog->sent_size == backlog->events.size;
}

/* Removes the oldest event, and returns its text, which is valid until `events` next changes. */
static struct span take_oldest(struct event_backlog *backlog)
{
    struct span event = span_of(backlog->events.data + backlog->sent_size);
    backlog->sent_size += event.size + 1;
    return event;
}

void event_backlog_send(struct event_backlog *backlog, struct rpc_stream *stream)
{
    while (!event_backlog_is_empty(backlog) && !rpc_stream_is_behind(stream)) {
        AUTO(buffer_free) struct buffer message = {0};
        emit_begin_object(&message);
        emit_value_member(&message, "filesystem", take_oldest(backlog));
        emit_end_object(&message);
        rpc_stream_send(stream, buffer_span(&message));
    }

    /* Dropping moves the unsent events, so it waits until they are the smaller part. */
    if (backlog->sent_size > backlog->events.size / 2) {
        buffer_drop(&backlog->events, backlog->sent_size);
        backlog->sent_size = 0;
    }
}

void event_backlog_reply(struct event_backlog *backlog, struct http_request *request)
{
    struct buffer reply = {0};
    emit_begin_object(&reply);
    emit_key(&reply, "events");
    emit_begin_array(&reply);
    while (!event_backlog_is_empty(backlog)) {
        emit_item(&reply);
        emit_value(&reply, take_oldest(backlog));
    }
    emit_end_array(&reply);
    emit_end_object(&reply);
    event_backlog_free(backlog);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &reply);
}

void event_backlog_free(struct event_backlog *backlog)
{
    buffer_free(&backlog->events);
    backlog->sent_size = 0;
}
