#include "server/e2b/event_stream.h"

#include "server/contexts/events.h"
#include "support/system.h"
#include "support/timer.h"

enum {
    KEEPALIVE_MS = 5000
};

static void forget(struct audience *audience)
{
    audience->stream = NULL;
    evtimer_del(audience->keepalive);
}

static void on_gone(void *arg)
{
    struct audience *audience = arg;
    forget(audience);
    audience->left(audience);
}

/* One that does not fit in the spool is no loss. */
static void on_keepalive(evutil_socket_t fd, short what, void *arg)
{
    struct audience *audience = arg;
    AUTO(buffer_free) struct buffer line = {0};
    event_keepalive(&line);
    struct error err;
    if (http_stream_write(audience->stream, buffer_span(&line), &err))
        timer_start(audience->keepalive, KEEPALIVE_MS);
}

void audience_open(struct audience *audience, const struct http_call *call, int max_output_mb,
                   void (*left)(struct audience *audience))
{
    struct evhttp_connection *connection = evhttp_request_get_connection(call->request);
    *audience = (struct audience){
        .stream = http_stream_open(call, "application/x-ndjson", on_gone, audience),
        .keepalive = timer_new(evhttp_connection_get_base(connection), on_keepalive, audience),
        .max_output_mb = max_output_mb,
        .left = left,
    };
    timer_start(audience->keepalive, KEEPALIVE_MS);
}

void audience_free(struct audience *audience)
{
    event_free(audience->keepalive);
    buffer_free(&audience->events);
}

void audience_add_error(struct audience *audience, const char *name, const char *value)
{
    if (audience->has_error)
        event_notice(&audience->events, value, system_unix_ns());
    else
        event_error(&audience->events, name, value);
    audience->has_error = true;
}

static bool is_within_limit(const struct audience *audience, struct error *err)
{
    return audience->max_output_mb == 0 ||
           audience->sent_size <= audience->max_output_mb * INT64_C(1024) * 1024 ||
           error_set(err, ERROR_LIMIT,
                     "The cell's output passed %d MiB (--max-output-mb), so it was interrupted.",
                     audience->max_output_mb);
}

bool audience_send(struct audience *audience)
{
    struct span events = buffer_span(&audience->events);
    if (!audience_is_there(audience) || events.size == 0) {
        buffer_clear(&audience->events);
        return true;
    }

    struct error err;
    audience->sent_size += (int64_t)events.size;
    bool fits = is_within_limit(audience, &err);
    bool sent = fits && http_stream_write(audience->stream, events, &err);
    buffer_clear(&audience->events);
    if (sent) {
        timer_start(audience->keepalive, KEEPALIVE_MS);
        return true;
    }
    audience_add_error(audience, fits ? "OutputLost" : "OutputLimitExceeded", err.text);
    audience_end(audience);
    return false;
}

void audience_end(struct audience *audience)
{
    if (!audience_is_there(audience))
        return;
    event_end(&audience->events);
    http_stream_end(audience->stream, buffer_span(&audience->events));
    forget(audience);
}
