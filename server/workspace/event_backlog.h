/*
 * The events that a watcher's client has not collected yet, in memory. Each is the text of a JSON
 * object. A polled watcher keeps its events here between polls, and a streaming watcher while its
 * client is behind.
 */
#pragma once

#include "server/workspace/rpc_stream.h"

/* A zeroed backlog is empty. */
struct event_backlog {
    struct buffer events; /* each ends with a NUL */
    size_t sent_size;     /* how much of `events` is gone already */
};

/* Appends an event. Fails with ERROR_LIMIT, and appends nothing, if the backlog is full. */
MUST_USE bool event_backlog_add(struct event_backlog *backlog, const char *event,
                                struct error *err);

bool event_backlog_is_empty(const struct event_backlog *backlog);

/* Sends events as messages of WatchDir, until none is left or rpc_stream_is_behind. */
void event_backlog_send(struct event_backlog *backlog, struct rpc_stream *stream);

/* Answers a GetWatcherEvents call with all the events. */
void event_backlog_reply(struct event_backlog *backlog, struct http_request *request);

void event_backlog_free(struct event_backlog *backlog);
