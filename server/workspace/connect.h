/*
 * The Connect RPC protocol (connectrpc.com) with JSON messages, which the E2B SDKs use for file and
 * process calls. This module reads requests and writes frames and errors for the handlers.
 *
 * A unary call has one plain JSON body in each direction. In a streaming call, each message is
 * wrapped in a frame: one byte of flags, a 32-bit big-endian length, and the message. The reply's
 * last frame, the end frame, says whether the call succeeded.
 */
#pragma once

#include "common/http/request.h"
#include "support/buffer.h"
#include "support/error.h"

#include <jansson.h>

#define CONNECT_STREAM_CONTENT_TYPE "application/connect+json"

enum {
    CONNECT_FRAME_HEADER_SIZE = 5
};

/* Returns the size of a whole frame, header included, from its header. */
size_t connect_frame_size(const char *header);

/*
 * Points *message at the message inside `body`, the body of a streaming request. Fails with
 * ERROR_MALFORMED unless the body is exactly one uncompressed frame.
 */
MUST_USE bool connect_parse_frame(struct span body, struct span *message, struct error *err);

/*
 * Parses the message of a unary or streaming request into a JSON object, which the caller releases.
 * An empty message counts as {}.
 */
MUST_USE bool connect_read_message(struct http_request *request, struct span body, json_t **message,
                                   struct error *err);

/*
 * Points *text at the string member `name`, which `message` still owns. As in protobuf, an absent
 * or null member gives "". Fails if the member has another type or contains a NUL.
 */
MUST_USE bool connect_get_text(const json_t *message, const char *name, const char **text,
                               struct error *err);

/*
 * Reads the member `name`, and fails unless it is a whole number from 0 to `max`. An absent or null
 * member gives 0.
 */
MUST_USE bool connect_get_number(const json_t *message, const char *name, long max, long *number,
                                 struct error *err);

/* Appends a frame that holds `message`. */
void connect_add_frame(struct buffer *out, struct span message);

/* Appends the end frame, which reports `err`, or success if `err` is NULL. */
void connect_add_end_frame(struct buffer *out, const struct error *err);

/* Answers a unary call with the error, under the HTTP status for its kind. */
void connect_reply_error(struct http_request *request, const struct error *err);

/* Answers a streaming call with the error. The status is 200, and the body is an end frame. */
void connect_reply_stream_error(struct http_request *request, const struct error *err);
