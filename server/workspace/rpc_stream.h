/* The reply to a streaming Connect call, with the keepalives and the deadline that it asked for. */
#pragma once

#include "common/http/stream.h"

struct feed_kind {
    const char *keepalive; /* the message */

    /* The client has left, or its deadline has passed. The feed is no more. */
    void (*gone)(void *arg);

    /* After feed_is_behind was true. May be NULL if that is never called. */
    void (*caught_up)(void *arg);
};

struct feed;

/* The call's Connect-Timeout-Ms; 0 if it has none. */
long feed_timeout_ms(struct evhttp_request *request);

/* Borrows base and kind. */
struct feed *feed_open(struct event_base *base, const struct http_call *call,
                       const struct feed_kind *kind, void *arg);

/* A message that cannot be kept for a slow client ends the feed, soon after this returns. */
void feed_send(struct feed *feed, struct span message);

bool feed_is_behind(struct feed *feed);

/* Frees it. `err` is NULL for a success. */
void feed_end(struct feed *feed, const struct error *err);
