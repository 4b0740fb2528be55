/*
 * One end of an HTTP connection, server's or client's: a socket, the bytes that have arrived, the
 * parser for them, and the bytes that wait to be sent. Private to common/http.
 */
#pragma once

#include "common/http/parser.h"
#include "common/http/tls.h"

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
    const struct http_tls *tls; /* NULL unless `socket` encrypts */
    struct evbuffer *input;     /* received, and not parsed yet */
    struct evbuffer *output;
    struct http_parser parser; /* the owner initializes it after transport_open */
    bool is_reading;
    bool is_output_ended;
    bool has_eof;    /* nothing more will arrive: the peer has closed its side, or reading failed */
    int read_errno;  /* why reading failed; 0 after a plain close */
    int write_errno; /* why nothing more can be sent; 0 while sending works */
    void (*changed)(void *arg);
    void *arg;
};

/*
 * Takes the non-blocking socket `fd`, and starts reading. With `tls`, which may be NULL, the peer
 * must start with a TLS handshake. `changed` is called from the loop when bytes have arrived, when
 * the output has drained, and when either direction ends. It may close the transport.
 */
void transport_open(struct transport *transport, struct event_base *base, int fd,
                    const struct http_tls *tls, void (*changed)(void *arg), void *arg);

/* Moves an open transport to a new owner, who gives its own `changed`. Leaves `from` closed. */
void transport_move(struct transport *from, struct transport *to, void (*changed)(void *arg),
                    void *arg);

/* Tells the peer that nothing more will be sent. Call it when the output is empty. */
void transport_end_output(struct transport *transport);

/* Closes the socket, and drops whatever has not been sent. Accepts a closed or zeroed transport. */
void transport_close(struct transport *transport);

void transport_set_reading(struct transport *transport, bool is_reading);

/* Has `changed` called from the loop soon, although nothing has happened on the socket. */
void transport_wake(struct transport *transport);

/* Returns true if the peer has closed its side, even if that has not been read yet. */
bool transport_peer_has_closed(const struct transport *transport);

/* Returns the transport of a client's exchange (client.h), which must have a connection. */
struct http_exchange;
struct transport *http_exchange_transport(struct http_exchange *exchange);

/* Moves all of `bytes` to `out`, as one chunk if `is_chunked`. Empty bytes add nothing. */
void http_frame_body(struct evbuffer *out, struct evbuffer *bytes, bool is_chunked);

/* The bytes that end a chunked body. */
#define HTTP_LAST_CHUNK "0\r\n\r\n"
