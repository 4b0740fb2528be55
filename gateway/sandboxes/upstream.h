/*
 * An HTTP client for the server inside one sandbox. It connects to that server's Unix socket, and
 * runs libcurl on the event loop. The proxy forwards clients' requests through it, and sandbox.c
 * sends the gateway's own. One request with its response is called an exchange, and several
 * exchanges can be in progress at once.
 *
 * The server may be hostile, since the sandbox's code can take it over. A response's head is
 * therefore limited in size and checked, and its body is passed on without being interpreted.
 */
#pragma once

#include "common/http/status.h"
#include "support/buffer.h"
#include "support/error.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

/* A request to send. upstream_send keeps none of the pointers. */
struct upstream_request {
    enum evhttp_cmd_type method;
    const char *target;              /* the path and the query */
    const struct evkeyvalq *headers; /* may be NULL */
    struct evbuffer *body;           /* upstream_send drains it; may be NULL; sent only for POST */
};

/* The status and the headers of a response. */
struct upstream_head {
    int status;                      /* from 200 to 599 */
    long long content_length;        /* -1 if the response does not give one */
    const struct evkeyvalq *headers; /* owned by the exchange */
};

/* The callbacks that receive a response. Only `ended` may free the exchange. */
struct upstream_observer {
    /* Receives the response's head, before any of its body. May be NULL. */
    void (*head_received)(void *arg, struct upstream_head head);

    /*
     * Receives the next bytes of the body. Returning false pauses the exchange, and the same bytes
     * are offered again after upstream_exchange_resume. May be NULL, to discard the body.
     */
    bool (*body_received)(void *arg, struct span bytes);

    /*
     * Ends the exchange, and must call upstream_exchange_free. `err` is NULL after a complete
     * response, and has the kind ERROR_UPSTREAM_GONE if the server no longer exists. `status` is 0
     * if no head arrived.
     */
    void (*ended)(void *arg, int status, const struct error *err);
};

struct upstream;
struct upstream_exchange;

/* Returns a client, which connects only when needed. Borrows `base` and `socket_path`. */
struct upstream *upstream_new(struct event_base *base, const char *socket_path);

/* Ends every exchange in progress, by calling its `ended` with `why` before returning. */
void upstream_abort_all(struct upstream *upstream, const struct error *why);

/*
 * Closes the connections and frees the client. It must have no exchanges left. Do not call this
 * from an observer's callback.
 */
void upstream_free(struct upstream *upstream);

/*
 * Starts an exchange. Any failure is reported later, through `ended`. Borrows `observer` until the
 * exchange is freed.
 */
struct upstream_exchange *upstream_send(struct upstream *upstream, struct upstream_request request,
                                        const struct upstream_observer *observer, void *arg);

/* Continues an exchange that `body_received` has paused. */
void upstream_exchange_resume(struct upstream_exchange *exchange);

/* Frees an exchange. If it has not ended, closes its connection with no callback. Accepts NULL. */
void upstream_exchange_free(struct upstream_exchange *exchange);
