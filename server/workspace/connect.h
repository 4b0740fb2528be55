/*
 * The Connect protocol, in JSON. A unary call is a plain body each way. In a streaming call, each
 * message has a flag and a length before it, and a last frame tells how the call ended.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/http.h>
#include <jansson.h>

#define CONNECT_STREAM_TYPE "application/connect+json"

/* The one message of a streaming call's body, which it borrows. */
MUST_USE bool connect_unframe(struct span body, struct span *message, struct error *err);

/* A request's message, of either kind of call. The caller releases it. */
MUST_USE bool connect_read(struct evhttp_request *request, struct span body, json_t **message,
                           struct error *err);

/* Borrows a string member. Absent and null give "", as in protobuf. */
MUST_USE bool connect_text(const json_t *message, const char *name, const char **text,
                           struct error *err);

/* A member from 0 to `most`. Absent and null give 0. */
MUST_USE bool connect_number(const json_t *message, const char *name, long most, long *number,
                             struct error *err);

void connect_add_frame(struct buffer *out, struct span message);

/* `err` is NULL for a success. */
void connect_add_last_frame(struct buffer *out, const struct error *err);

/* Answers a unary call with the error. */
void connect_refuse(struct evhttp_request *request, const struct error *err);

/* The same for a streaming call, whose status is 200 even so. True, for its handler to return. */
bool connect_refuse_stream(struct evhttp_request *request, const struct error *err);
