#include "common/http/fetch.h"

#include "support/timer.h"

#include <sys/param.h>

enum {
    MAX_QUOTED_SIZE = 1000 /* of an error's body */
};

struct fetch {
    const char *authority;
    const struct fetch_observer *observer;
    void *arg;
    struct http_client *client;
    struct http_exchange *exchange; /* NULL once it has ended */
    struct event *give_up;          /* at the deadline, or at once if the reply is too large */
    int deadline_ms;
    int status;
    size_t max_size;
    size_t size;
    struct buffer error_body;
};

static bool is_too_large(const struct fetch *fetch)
{
    return fetch->max_size > 0 && fetch->size > fetch->max_size;
}

static void finish(struct fetch *fetch, const struct error *err)
{
    http_exchange_free(fetch->exchange);
    fetch->exchange = NULL;
    evtimer_del(fetch->give_up);
    fetch->observer->ended(fetch->arg, fetch->status, err);
}

static void give_up(evutil_socket_t fd, short what, void *arg)
{
    struct fetch *fetch = arg;
    struct error err;
    if (is_too_large(fetch))
        error_set(&err, ERROR_TOO_LARGE, "the reply from %s is over %zu bytes", fetch->authority,
                  fetch->max_size);
    else
        error_set(&err, ERROR_UNAVAILABLE, "%s did not answer in %d ms", fetch->authority,
                  fetch->deadline_ms);
    finish(fetch, &err);
}

static void on_began(void *arg, const struct http_head *head)
{
    struct fetch *fetch = arg;
    fetch->status = head->status;
    if (head->status == HTTP_STATUS_OK && fetch->observer->began != NULL)
        fetch->observer->began(fetch->arg, head);
}

static void on_received(void *arg, struct evbuffer *body)
{
    struct fetch *fetch = arg;
    struct span bytes = {(char *)evbuffer_pullup(body, -1), evbuffer_get_length(body)};
    fetch->size += bytes.size;
    if (is_too_large(fetch))
        event_active(fetch->give_up, EV_TIMEOUT, 0);
    else if (fetch->status == HTTP_STATUS_OK)
        fetch->observer->received(fetch->arg, bytes);
    else
        buffer_add(&fetch->error_body, bytes.data,
                   MIN(bytes.size, MAX_QUOTED_SIZE - fetch->error_body.size));
}

/* Proxies refuse with a page of HTML, which says no more than the status does. */
static const char *describe_refusal(struct fetch *fetch)
{
    const char *body = buffer_text(&fetch->error_body);
    return body[0] == '<' || body[0] == '\0' ? http_status_phrase(fetch->status) : body;
}

static void on_ended(void *arg, int status, const struct error *cause)
{
    struct fetch *fetch = arg;
    if (is_too_large(fetch)) {
        give_up(-1, 0, fetch);
        return;
    }
    if (cause == NULL && status == HTTP_STATUS_OK) {
        finish(fetch, NULL);
        return;
    }

    struct error err;
    if (status == HTTP_STATUS_OK)
        error_set(&err, ERROR_SYSTEM, "the reply from %s broke off", fetch->authority);
    else if (status != 0)
        error_set(&err, ERROR_INVALID, "%s (HTTP %d)", describe_refusal(fetch), status);
    else if (cause != NULL && cause->kind != ERROR_UPSTREAM_GONE)
        error_set(&err, cause->kind, "%s: %.1000s", fetch->authority, cause->text);
    else
        error_set(&err, ERROR_UNAVAILABLE, "nothing answers at %s", fetch->authority);
    finish(fetch, &err);
}

struct fetch *fetch_start(struct event_base *base, const struct endpoint *endpoint,
                          struct fetch_request request, const struct fetch_observer *observer,
                          void *arg)
{
    static const struct http_client_observer client_observer = {
        .began = on_began, .received = on_received, .ended = on_ended};
    struct fetch *fetch = NEW(struct fetch);
    *fetch = (struct fetch){
        .authority = endpoint->authority,
        .observer = observer,
        .arg = arg,
        .client = http_client_new(base, endpoint),
        .give_up = timer_new(base, give_up, fetch),
        .deadline_ms = request.deadline_ms,
        .max_size = request.max_size,
    };
    if (request.deadline_ms > 0)
        timer_start(fetch->give_up, request.deadline_ms);

    AUTO(http_headers_free) struct http_headers headers = {0};
    if (request.token != NULL)
        http_headers_add(&headers, request.token_header, span_of(request.token));
    if (request.json.size > 0)
        http_headers_add(&headers, "Content-Type", span_of("application/json"));
    const struct http_client_request whole = {.method = request.method,
                                              .target = request.path,
                                              .headers = &headers,
                                              .body = request.json};
    fetch->exchange = http_client_send(fetch->client, whole, &client_observer, fetch);
    return fetch;
}

void fetch_free(struct fetch *fetch)
{
    if (fetch == NULL)
        return;
    http_exchange_free(fetch->exchange);
    http_client_free(fetch->client);
    event_free(fetch->give_up);
    buffer_free(&fetch->error_body);
    free(fetch);
}
