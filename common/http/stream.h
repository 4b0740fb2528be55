/*
 * A reply whose body is sent as it is made.
 *
 * A write never blocks and never fails. What a slow client has not read is its backlog: the first
 * few MiB stay in memory, and the rest goes to a temporary file (spool.h), up to a limit. A writer
 * must ask http_stream_is_behind or http_stream_is_full, and then either wait or give up. Whatever
 * it writes past the limit stays in memory.
 */
#pragma once

#include "common/http/request.h"

struct http_stream;

/*
 * Answers the request with the head of a 200, which is sent at once. The stream replaces the
 * request's http_on_client_left: if the client leaves before the stream is ended, `gone` is called
 * from the loop, and the stream is then freed.
 */
struct http_stream *http_stream_open(struct http_request *request, const char *content_type,
                                     http_callback *gone, void *arg);

/* Like http_stream_open, with any status. `body_length` may be HTTP_UNKNOWN_LENGTH. */
struct http_stream *http_stream_begin(struct http_request *request, int status, int64_t body_length,
                                      http_callback *gone, void *arg);

void http_stream_write(struct http_stream *stream, struct span bytes);

/* Like http_stream_write, but moves the bytes out of `bytes` instead of copying them. */
void http_stream_write_buffer(struct http_stream *stream, struct evbuffer *bytes);

/*
 * For a writer that should keep pace with the client. Returns true if a few hundred KiB are unsent.
 * `resume` is then called once, with the stream's `arg`, when they have all been sent.
 */
bool http_stream_is_behind(struct http_stream *stream, http_callback *resume);

/*
 * For a writer that should run ahead of the client. Returns true if the backlog is at its limit.
 * `resume`, unless it is NULL, is then called once, with the stream's `arg`, when there is room.
 */
bool http_stream_is_full(struct http_stream *stream, http_callback *resume);

/* Ends the body with these bytes. The stream frees itself once the backlog has been sent. */
void http_stream_end(struct http_stream *stream, struct span last);

/* Frees the stream and closes the connection, so that the client sees an incomplete reply. */
void http_stream_abort(struct http_stream *stream);
