/*
 * A request, as a route's handler sees it.
 *
 * The handler must answer it exactly once, now or later: with one of the calls in reply.h, or with
 * a stream (stream.h). The request stays valid until then, even if its client has left; the answer
 * then only frees it.
 */
#pragma once

#include "common/http/head.h"
#include "support/error.h"

#include <event2/buffer.h>
#include <event2/event.h>

/* The request owns all that the fields point to. Handlers only read them. */
struct http_request {
    enum http_method method;
    const char *method_name;
    const char *target;     /* the path and the query as they were sent, or a CONNECT's HOST:PORT */
    const char *path;       /* percent-encoded, and without a /t/TOKEN prefix */
    const char *query;      /* the text after the "?"; "" if there is none */
    const char *id;         /* the decoded text that matched {id} in the route, or NULL */
    const char *request_id; /* for the log: the client's X-Request-Id, or else a new one */
    const char *server_token; /* the token that the server requires, or NULL */
    const struct http_headers *headers;
    int64_t body_length; /* as the head announces it, or HTTP_UNKNOWN_LENGTH */
    struct span body;    /* the whole body, unless the route streams it */
    bool has_token;    /* it has server_token in a place that the guard knows, or none is needed */
    bool is_encrypted; /* it came over TLS */
    struct event_base *base;
};

typedef void http_callback(void *arg);

/* Returns the value of a header, or NULL. */
static inline const char *http_header(const struct http_request *request, const char *name)
{
    return http_headers_find(request->headers, name);
}

/* Returns true if the request's Origin names the same host and port as its Host. */
bool http_has_own_origin(const struct http_request *request);

/* Returns what follows `scheme` and spaces in the Authorization header, or else NULL. */
const char *http_credentials(const struct http_request *request, const char *scheme);

/* Decodes a query parameter, which the caller frees. Sets NULL if it is absent or empty. */
MUST_USE bool http_parameter(const struct http_request *request, const char *name, char **value,
                             struct error *err);

/* Reads a query parameter as a whole number. Leaves *number as it is if the parameter is absent. */
MUST_USE bool http_number_parameter(const struct http_request *request, const char *name,
                                    long least, long most, long *number, struct error *err);

/*
 * Has `left` called once, from the loop, if the client leaves before the request is answered. A
 * client has left when it has closed its side of the connection, or when its body is malformed or
 * has stalled. The request must still be answered: a client that only closed its sending side gets
 * that answer. A later call replaces the callback, and NULL removes it.
 */
void http_on_client_left(struct http_request *request, http_callback *left, void *arg);

/* Returns true if the client has left, even if the loop has not noticed yet. */
bool http_client_has_left(const struct http_request *request);

/* For routes that stream their body. Their handler is called as soon as the head has arrived. */

/*
 * Has `arrived` called from the loop, with any bytes that are waiting now, and then whenever more
 * have come or the body has ended. If the body is cut off, http_on_client_left tells of that. NULL
 * removes the callback.
 */
void http_body_listen(struct http_request *request, http_callback *arrived, void *arg);

/* Sends "100 Continue" if the client waits for that. Call it once the head is found acceptable. */
void http_body_continue(struct http_request *request);

/*
 * Moves the bytes that have arrived to `out`, and returns true if they are the last. While bytes
 * are left untaken, the server stops reading, and so the client waits.
 */
bool http_body_take(struct http_request *request, struct evbuffer *out);

/* Lifts the deadline on an idle body, for one that stays open between messages. */
void http_body_allow_idle(struct http_request *request);
