/* The server's end of a WebSocket, on wslay. It answers pings, and sends its own. */
#pragma once

#include "common/http/request.h"

#include <sys/queue.h>

struct websocket;

/* All sockets, including those that are still closing. Zero it to begin with. */
LIST_HEAD(websockets, websocket);

/* These are called from the loop, never inside a call to this module. */
struct websocket_observer {
    void (*received)(void *arg, bool is_text, struct span message);

    /*
     * The client has left or broken the protocol, or has fallen too far behind. Do not use the
     * socket again.
     */
    void (*closed)(void *arg);
};

struct websocket_options {
    struct websockets *all;
    const char *protocol; /* the subprotocol to confirm, or NULL */
    const struct websocket_observer *observer;
    void *arg;
};

/* Answers the request with a 101. Fails without answering if it does not ask for a WebSocket. */
MUST_USE bool websocket_accept(struct http_request *request, struct websocket_options options,
                               struct websocket **out, struct error *err);

/* Queues a message, and never blocks. If 64 MiB are unsent, the socket is dropped instead. */
void websocket_send(struct websocket *socket, bool is_text, struct span message);

/* Closes the socket after what has been queued. No callback follows. */
void websocket_close(struct websocket *socket);

/* Frees the sockets that are still closing. */
void websockets_free(struct websockets *all);
