/*
 * An HTTP client for one server, on the event loop. Bodies stream in both directions, with
 * back-pressure, and a few idle connections are kept for reuse. The server may be hostile: its
 * heads are limited in size and parsed strictly, and nothing that it sends outside a reply is used.
 * For a simple JSON call, see fetch.h.
 */
#pragma once

#include "common/http/endpoint.h"
#include "common/http/head.h"

#include <event2/buffer.h>
#include <event2/event.h>

struct http_client;

/* One request and its reply. */
struct http_exchange;

/* Borrows `base`, and copies the endpoint. It connects only when a request is sent. */
struct http_client *http_client_new(struct event_base *base, const struct endpoint *endpoint);

/* Returns a new, connected, non-blocking socket, or -1 with errno set. */
typedef int http_connector(void *arg);

/* Makes a client that gets its connections from `connector`. `host` is for the Host header. */
struct http_client *http_client_new_with_connector(struct event_base *base, const char *host,
                                                   http_connector *connector, void *arg);

/* Ends every exchange now, by calling its `ended` with `why`. */
void http_client_end_all(struct http_client *client, const struct error *why);

/* Call it when no exchange is left. */
void http_client_free(struct http_client *client);

/* http_client_send borrows it only for the call. */
struct http_client_request {
    enum http_method method;
    const char *method_name;            /* only for HTTP_METHOD_OTHER */
    const char *target;                 /* the path and the query, percent-encoded */
    const struct http_headers *headers; /* besides Host and the body's framing; may be NULL */
    const char *host;                   /* for the Host header; NULL for the endpoint's own */
    struct span body;

    /* If true, `body` is not used, and the body follows through http_exchange_write. */
    bool streams_body;
    int64_t streamed_length; /* of that body, or HTTP_UNKNOWN_LENGTH */

    /* If set, the server is asked to CONNECT to this HOST:PORT, and the request goes there. */
    const char *tunnel_target;

    /* If true, a 101 is accepted. It ends the exchange, and tunnel.h can take the connection. */
    bool may_upgrade;

    /*
     * If true, the request is sent once more if it has met a kept connection that the server was
     * closing. It must have no body, and must be safe to repeat.
     */
    bool may_repeat;
};

/*
 * These are called from the loop, never inside a call to this module other than
 * http_client_end_all. Only `ended` is required. Only `ended` may free the exchange, and it must.
 */
struct http_client_observer {
    /* The server has answered "Expect: 100-continue" with a 100. */
    void (*continued)(void *arg);

    /* After http_exchange_is_behind returned true: the request's body so far has been sent. */
    void (*caught_up)(void *arg);

    /* The reply's head, which is borrowed. Its status is from 200 to 599, or an allowed 101. */
    void (*began)(void *arg, const struct http_head *head);

    /* The next part of the reply's body. Whatever the callback leaves in `bytes` is dropped. */
    void (*received)(void *arg, struct evbuffer *bytes);

    /*
     * `status` is 0 if no head came. `err` is NULL after a whole reply. It is ERROR_UPSTREAM_GONE
     * if nothing listens or the server closed the connection, ERROR_UNAVAILABLE if we could not
     * open a connection for another reason, ERROR_NOT_FOUND if nothing listens at the tunnel's
     * target, and ERROR_SYSTEM if the reply is not valid HTTP.
     */
    void (*ended)(void *arg, int status, const struct error *err);
};

/* For `received`: appends `bytes` to `body`, unless `body` already has `max_size` bytes or more. */
void http_collect_body(struct buffer *body, struct evbuffer *bytes, size_t max_size);

/* Starts a request. Borrows `observer`. */
struct http_exchange *http_client_send(struct http_client *client,
                                       struct http_client_request request,
                                       const struct http_client_observer *observer, void *arg);

/* Moves `bytes` to a streamed request body. `is_last` ends the body. */
void http_exchange_write(struct http_exchange *exchange, struct evbuffer *bytes, bool is_last);

/* Returns true if so much of the request's body is unsent that its writer should wait. */
bool http_exchange_is_behind(struct http_exchange *exchange);

/* Stops or resumes reading the reply. */
void http_exchange_set_paused(struct http_exchange *exchange, bool is_paused);

/* Closes the connection, unless the exchange is complete. No callback follows. Accepts NULL. */
void http_exchange_free(struct http_exchange *exchange);
