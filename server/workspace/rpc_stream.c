#include "server/workspace/rpc_stream.h"

#include "common/http/request.h"
#include "server/workspace/connect.h"
#include "support/timer.h"

#include <limits.h>

enum {
    DEFAULT_KEEPALIVE_S = 90
};

struct feed {
    struct http_stream *stream;
    const struct feed_kind *kind;
    void *arg;
    long keepalive_ms;
    struct event *keepalive;
    struct event *deadline;
    bool has_failed;
    struct error failure; /* what the deadline ends it with */
    struct buffer frame;
};

static long number_in(struct evhttp_request *request, const char *header)
{
    const char *text = http_header(request, header);
    long number = text != NULL ? strtol(text, NULL, 10) : 0;
    return number < 0 ? 0 : number > INT_MAX ? INT_MAX : number;
}

long feed_timeout_ms(struct evhttp_request *request)
{
    return number_in(request, "Connect-Timeout-Ms");
}

static void feed_free(struct feed *feed)
{
    event_free(feed->keepalive);
    event_free(feed->deadline);
    buffer_free(&feed->frame);
    free(feed);
}

static void on_gone(void *arg)
{
    struct feed *feed = arg;
    feed->kind->gone(feed->arg);
    feed_free(feed);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct feed *feed = arg;
    feed->kind->gone(feed->arg);
    feed_end(feed, &feed->failure);
}

static void on_silence(evutil_socket_t fd, short what, void *arg)
{
    struct feed *feed = arg;
    feed_send(feed, span_of(feed->kind->keepalive));
}

struct feed *feed_open(struct event_base *base, const struct http_call *call,
                       const struct feed_kind *kind, void *arg)
{
    long keepalive_s = number_in(call->request, "Keepalive-Ping-Interval");
    long timeout_ms = feed_timeout_ms(call->request);
    struct feed *feed = NEW(struct feed);
    *feed = (struct feed){
        .stream = http_stream_open(call, CONNECT_STREAM_TYPE, on_gone, feed),
        .kind = kind,
        .arg = arg,
        .keepalive_ms = (keepalive_s > 0 ? keepalive_s : DEFAULT_KEEPALIVE_S) * 1000,
        .keepalive = timer_new(base, on_silence, feed),
        .deadline = timer_new(base, on_deadline, feed),
    };
    error_set(&feed->failure, ERROR_TIMEOUT, "the call's timeout of %ld ms has passed", timeout_ms);
    if (timeout_ms > 0)
        timer_start(feed->deadline, timeout_ms);
    return feed;
}

void feed_send(struct feed *feed, struct span message)
{
    if (feed->has_failed)
        return;
    buffer_clear(&feed->frame);
    connect_add_frame(&feed->frame, message);
    feed->has_failed = !http_stream_write(feed->stream, buffer_span(&feed->frame), &feed->failure);
    if (feed->has_failed)
        timer_start(feed->deadline, 0);
    else
        timer_start(feed->keepalive, feed->keepalive_ms);
}

static void on_caught_up(void *arg)
{
    const struct feed *feed = arg;
    feed->kind->caught_up(feed->arg);
}

bool feed_is_behind(struct feed *feed)
{
    return http_stream_is_behind(feed->stream, on_caught_up);
}

void feed_end(struct feed *feed, const struct error *err)
{
    buffer_clear(&feed->frame);
    connect_add_last_frame(&feed->frame, feed->has_failed ? &feed->failure : err);
    http_stream_end(feed->stream, buffer_span(&feed->frame));
    feed_free(feed);
}
