/*
 * One connection to the server. It reads requests one at a time, hands each to its owner as soon as
 * the head has arrived, and sends the replies in order. Private to common/http.
 */
#pragma once

#include "common/http/request.h"
#include "common/http/transport.h"

#include <sys/queue.h>

/* What a server's connections share. A timeout of 0 is none. */
struct connection_group {
    struct event_base *base;
    int max_header_kb;
    bool has_fixed_sizes; /* as in struct http_settings */
    int head_timeout_ms;
    int body_timeout_ms;
    void (*handle)(struct connection_group *group, struct http_request *request);
    LIST_HEAD(, http_connection) connections;
};

/* A request with its private fields. */
struct server_request {
    struct http_request view;           /* what handlers see */
    struct http_connection *connection; /* NULL once nothing more can be sent or received */
    struct http_head head;
    char *path;
    char *id;
    char *request_id;

    struct evbuffer *arrived; /* the part of the body that has not been taken */
    struct buffer whole_body; /* where it is collected, unless the route streams it */
    bool is_body_complete;
    bool has_body_news; /* the listener has not been told of the latest bytes, or of the end */
    bool awaits_continue;
    bool may_idle;

    struct http_headers reply_headers;
    enum reply_state {
        REPLY_NOT_STARTED,
        REPLY_STARTED, /* its head is written, and its body is not */
        REPLY_COMPLETE,
    } reply_state;

    struct request_callback {
        http_callback *call; /* may be NULL */
        void *arg;
    } on_body, on_left, on_drained;
    struct event *already_left; /* a timer, for an `on_left` set after the connection closed */
};

static inline struct server_request *server_request_of(const struct http_request *request)
{
    return CONTAINER_OF(request, struct server_request, view);
}

/* Takes the head. */
struct server_request *server_request_new(struct event_base *base, struct http_head head);
void server_request_free(struct server_request *request);

/*
 * Takes the connected, non-blocking socket `fd`. `tls` is NULL for plain HTTP. The connection frees
 * itself when it is over.
 */
void connection_open(struct connection_group *group, int fd, const struct http_tls *tls);

/* Closes every connection. Each unanswered request's handler is told that its client has left. */
void connection_group_close(struct connection_group *group);

/* Returns true if some reply has been started, and has not all been sent. */
bool connection_group_is_replying(const struct connection_group *group);

/* Returns the connection's transport, to write to. */
struct transport *connection_transport(struct http_connection *connection);

/* How a reply's body is to be written, after connection_start_reply. */
enum body_framing {
    FRAMING_NO_BODY, /* a reply to HEAD, a status without a body, or no connection */
    FRAMING_PLAIN,
    FRAMING_CHUNKED,
};

/* Writes the reply's head. `body_length` may be HTTP_UNKNOWN_LENGTH. */
enum body_framing connection_start_reply(struct server_request *request, int status,
                                         int64_t body_length);

/* Says that the whole reply has been written. The caller must not use the request again. */
void connection_end_reply(struct server_request *request);

/* Like connection_end_reply, but then closes, so the client sees that the reply is incomplete. */
void connection_abort_reply(struct server_request *request);

/*
 * Answers the request with a head of that status, and from then on relays bytes between the client
 * and `peer`. Takes over `peer`, and leaves it closed. The caller must not use the request again.
 */
void connection_start_tunnel(struct server_request *request, int status, struct transport *peer);
