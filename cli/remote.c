#include "cli/remote.h"

#include "protocol/e2b/names.h"
#include "protocol/scan.h"
#include "support/memory.h"

struct exchange {
    void (*on_line)(void *arg, struct span line); /* exactly one of these two is set */
    void (*on_head)(void *arg, const struct http_head *head);
    void *arg;
    struct buffer partial_line;
    bool has_garbage;
    bool has_ended;
    bool has_failed;
    struct error *err;
};

void remote_free(struct remote *remote)
{
    endpoint_free(&remote->endpoint);
    free(remote->token);
    free(remote->token_in_file);
}

static void deliver_line(struct exchange *exchange)
{
    struct span line = buffer_span(&exchange->partial_line);
    if (scan_check(&line))
        exchange->on_line(exchange->arg, line);
    else if (line.size > 0)
        exchange->has_garbage = true;
    buffer_clear(&exchange->partial_line);
}

static void on_began(void *arg, const struct http_head *head)
{
    struct exchange *exchange = arg;
    if (exchange->on_head == NULL)
        return;
    exchange->on_head(exchange->arg, head);
    exchange->has_ended = true;
}

static void on_received(void *arg, struct span bytes)
{
    struct exchange *exchange = arg;
    if (exchange->has_ended)
        return;
    for (const char *at = bytes.data, *end = at + bytes.size; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        buffer_add(&exchange->partial_line, at, (size_t)((newline != NULL ? newline : end) - at));
        if (newline == NULL)
            return;
        deliver_line(exchange);
        at = newline + 1;
    }
}

static void on_ended(void *arg, int status, const struct error *err)
{
    struct exchange *exchange = arg;
    exchange->has_ended = true;
    exchange->has_failed = err != NULL;
    if (err == NULL)
        deliver_line(exchange);
    else if (err->kind == ERROR_UNAVAILABLE)
        error_set(exchange->err, err->kind,
                  "%.1000s; start a server with `cellrun serve`, or give --url", err->text);
    else if (status == HTTP_STATUS_UNAUTHORIZED)
        error_set(exchange->err, err->kind,
                  "the server's token is missing or wrong; give --token, or set CELLRUN_TOKEN");
    else if (status == HTTP_STATUS_PAYLOAD_TOO_LARGE)
        error_set(exchange->err, err->kind, "that is larger than the server's --max-body-mb");
    else
        *exchange->err = *err;
}

static bool run_exchange(struct remote *remote, struct remote_request request,
                         struct exchange exchange)
{
    struct error *err = exchange.err;
    AUTO(freep) char *local = text_format("localhost:%d", remote->port);
    if (remote->endpoint.authority == NULL && !endpoint_parse(local, &remote->endpoint, err))
        return false;

    static const struct fetch_observer observer = {
        .began = on_began, .received = on_received, .ended = on_ended};
    AUTO(freep) char *json = json_dumps(request.body, JSON_COMPACT);
    const struct fetch_request whole = {
        .method = request.method,
        .path = request.path,
        .token_header = E2B_ACCESS_TOKEN_HEADER,
        .token = remote->token != NULL ? remote->token : remote->token_in_file,
        .json = span_of(json != NULL ? json : ""),
        .deadline_ms = request.deadline_ms,
    };
    struct event_base *base = memory_check(event_base_new());
    struct fetch *fetch = fetch_start(base, &remote->endpoint, whole, &observer, &exchange);
    while (!exchange.has_ended)
        event_base_loop(base, EVLOOP_ONCE);
    fetch_free(fetch);
    event_base_free(base);
    buffer_free(&exchange.partial_line);

    if (exchange.has_garbage && !exchange.has_failed)
        return error_set(err, ERROR_INVALID, "what answers at %s is not cellrun",
                         remote->endpoint.authority);
    return !exchange.has_failed;
}

bool remote_call(struct remote *remote, struct remote_request request,
                 void (*on_line)(void *arg, struct span line), void *arg, struct error *err)
{
    return run_exchange(remote, request,
                        (struct exchange){.on_line = on_line, .arg = arg, .err = err});
}

bool remote_call_for_head(struct remote *remote, struct remote_request request,
                          void (*on_head)(void *arg, const struct http_head *head), void *arg,
                          struct error *err)
{
    return run_exchange(remote, request,
                        (struct exchange){.on_head = on_head, .arg = arg, .err = err});
}

bool remote_add_text(json_t *body, const char *name, const char *text, struct error *err)
{
    if (text != NULL && json_object_set_new(body, name, json_string(text)) != 0)
        return error_set(err, ERROR_INVALID, "the %s is not UTF-8", name);
    return true;
}
