/*
 * HTTP to one sandbox's server, over its Unix socket, with libcurl on the loop. The other end may
 * be hostile: its heads are bounded and checked, and its bodies are only ever passed on.
 */
#pragma once

#include "common/http/status.h"
#include "support/buffer.h"
#include "support/error.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

/* Borrowed for the call. */
struct line_request {
    enum evhttp_cmd_type method;
    const char *target;              /* the path and the query */
    const struct evkeyvalq *headers; /* may be NULL */
    struct evbuffer *body;           /* is emptied; may be NULL */
};

struct line_head {
    int status;
    long long length; /* of the body; -1 if it is not given */
    const struct evkeyvalq *headers;
};

/* Called from the loop. Only `ended` may free the exchange, and it must. */
struct line_observer {
    /* These two may be NULL. Returning false from `received` pauses, and the bytes come again. */
    void (*began)(void *arg, struct line_head head);
    bool (*received)(void *arg, struct span bytes);

    /* `err` is NULL after a whole reply, and ERROR_UPSTREAM_GONE if the server is no more. */
    void (*ended)(void *arg, int status, const struct error *err);
};

struct line;
struct exchange;

/* Borrows base and the path. */
struct line *line_new(struct event_base *base, const char *socket_path);

/* Ends its exchanges with `why`. */
void line_hang_up(struct line *line, const struct error *why);

/* Once it has no exchanges, and not from inside an observer. */
void line_free(struct line *line);

/* Borrows the observer. */
struct exchange *line_send(struct line *line, struct line_request request,
                           const struct line_observer *observer, void *arg);

void exchange_resume(struct exchange *exchange);

/* Hangs up, if it has not ended. Takes NULL too. */
void exchange_free(struct exchange *exchange);
