/*
 * What an HTTP server needs from a TLS library. Only the gateway supplies it (gateway/tls), so the
 * server inside a sandbox loads no such library.
 */
#pragma once

#include <event2/bufferevent.h>

struct http_tls {
    /* Takes `fd`, and returns a bufferevent that plays the server's part in TLS on it. */
    struct bufferevent *(*accept)(void *arg, struct event_base *base, int fd);

    /* Sends the alert by which the peer can tell a complete stream from one that was cut off. */
    void (*send_close_notify)(struct bufferevent *socket);

    void *arg;
};
