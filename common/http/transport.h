/*
 * One end of an HTTP connection, server's or client's: a socket, the bytes that have arrived, the
 * parser for them, and the bytes that wait to be sent. Private to common/http.
 */
#pragma once

#include "common/http/parser.h"

#include <event2/bufferevent.h>
#include <event2/event.h>

enum {
    /* A reader pauses, and a writer is told to wait, when this much of a body is buffered. */
    HTTP_BUFFERED_BODY_SIZE = 256 * 1024,

    /* A connection is dropped after this long with no request, or if its peer reads nothing. */
    HTTP_IDLE_TIMEOUT_S = 640,
};

/* Embed it, and keep it in place. Its owner may read the fields. */
struct transport {
    struct bufferevent *socket;
    struct evbuffer *input; /* received, and not parsed yet */
    struct evbuffer *output;
    struct http_parser parser;
    bool is_reading;
    bool has_eof;    /* nothing more will arrive: the peer has closed its side, or reading failed */
    int read_errno;  /* why reading failed; 0 after a plain close */
    int write_errno; /* why nothing more can be sent; 0 while sending works */
    void (*changed)(void *arg);
    void *arg;
};

/*
 * Takes the non-blocking socket `fd`, and starts reading. `changed` is called from the loop when
 * bytes have arrived, when the output has drained, and when either direction ends. It may close
 * the transport. The caller initializes transport->parser next.
 */
void transport_open(struct transport *transport, struct event_base *base, int fd,
                    void (*changed)(void *arg), void *arg);

/* Closes the socket, and drops whatever has not been sent. */
void transport_close(struct transport *transport);

void transport_set_reading(struct transport *transport, bool is_reading);

/* Has `changed` called from the loop soon, although nothing has happened on the socket. */
void transport_wake(struct transport *transport);

/* Returns true if the peer has closed its side, even if that has not been read yet. */
bool transport_peer_has_closed(const struct transport *transport);

/* Moves all of `bytes` to `out`, as one chunk if `is_chunked`. Empty bytes add nothing. */
void http_frame_body(struct evbuffer *out, struct evbuffer *bytes, bool is_chunked);

/* The bytes that end a chunked body. */
#define HTTP_LAST_CHUNK "0\r\n\r\n"
