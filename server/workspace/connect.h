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
 * ERROR_UNSUPPORTED if the frame is compressed, and with ERROR_MALFORMED unless the body is exactly
 * one frame.
 */
MUST_USE bool connect_parse_frame(struct span body, struct span *message, struct error *err);

/* Fails with ERROR_UNSUPPORTED if the request names a codec other than JSON, or any compression. */
MUST_USE bool connect_check_head(void *unused, struct http_request *request, struct error *err);

/* Parses a message into a JSON object, which the caller releases. An empty message counts as {}. */
MUST_USE bool connect_parse_message(struct span text, json_t **message, struct error *err);

/* Like connect_parse_message, for the one message in the body of a unary or streaming request. */
MUST_USE bool connect_read_message(struct http_request *request, json_t **message,
                                   struct error *err);

/*
 * Returns the field `name`, which `message` still owns, or NULL if the field is absent or null.
 * `name` is in lowerCamelCase, and the field is also found in snake_case, as proto3 JSON requires.
 * The three functions below find their fields in the same way.
 */
json_t *connect_get(const json_t *message, const char *name);

/*
 * Points *text at a string field, which `message` still owns. An absent field gives "". Fails if
 * the field has another type or contains a NUL.
 */
MUST_USE bool connect_get_text(const json_t *message, const char *name, const char **text,
                               struct error *err);

/*
 * Reads a whole number from 0 to `max`, which may be written as a string. An absent field gives 0.
 */
MUST_USE bool connect_get_number(const json_t *message, const char *name, long max, long *number,
                                 struct error *err);

/* Decodes a field in standard or URL-safe base64, padded or not, and appends it to `bytes`. */
MUST_USE bool connect_get_bytes(const json_t *message, const char *name, struct buffer *bytes,
                                struct error *err);

/* Appends a frame that holds `message`. */
void connect_add_frame(struct buffer *out, struct span message);

/* Appends the end frame, which reports `err`, or success if `err` is NULL. */
void connect_add_end_frame(struct buffer *out, const struct error *err);

/* Answers a unary call with the error, under the HTTP status for its kind. */
void connect_reply_error(struct http_request *request, const struct error *err);

/* Answers a streaming call with the error. The status is 200, and the body is an end frame. */
void connect_reply_stream_error(struct http_request *request, const struct error *err);

/*
 * Answers a call that no handler has answered. A failure of connect_check_head gets the form that
 * the protocol asks for: a 415 for a codec, and the error `unimplemented` for a compression.
 */
void connect_refuse(struct http_request *request, const struct error *err);
