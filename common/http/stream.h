/*
 * A reply that is sent as it is made. Its writer never waits: past a few MB, what the client has
 * not read goes to a spool on disk.
 */
#pragma once

#include "common/http/server.h"

struct http_stream;

/*
 * Sends the header of a 200 at once. If the client leaves before http_stream_end, `gone` is called
 * and the stream is no more.
 */
struct http_stream *http_stream_open(const struct http_call *call, const char *content_type,
                                     void (*gone)(void *arg), void *arg);

/* The same with any status, and the headers that have been set. With a length, it has no chunks. */
struct http_stream *http_stream_begin(struct http_server *server, struct evhttp_request *request,
                                      int status, void (*gone)(void *arg), void *arg);

/* Sends all the bytes or none. It fails only when the spool does. */
MUST_USE bool http_stream_write(struct http_stream *stream, struct span bytes, struct error *err);

/*
 * For a writer that can wait instead. After a true, `caught_up` is called, with the stream's `arg`,
 * when the client has been sent everything.
 */
bool http_stream_is_behind(struct http_stream *stream, void (*caught_up)(void *arg));

/*
 * Ends the reply with these bytes, which need no spool.
 * The stream frees itself when they are sent.
 */
void http_stream_end(struct http_stream *stream, struct span last);

/* Closes the connection, so that the client knows the reply to be incomplete. It frees itself. */
void http_stream_abort(struct http_stream *stream);
