/*
 * Replies that are sent whole. Each http_reply function answers the request, so the caller must not
 * use the request afterwards. They are safe to call when the client has left.
 */
#pragma once

#include "common/http/request.h"

#include <sys/types.h>

/* Adds a header to the reply, before it is sent. Content-Length is added automatically. */
PRINTF_LIKE(3, 4)
void http_set_header(struct http_request *request, const char *name, const char *format, ...);

/* Sends a copy of `body`, with `type` as its Content-Type. */
void http_reply(struct http_request *request, int status, const char *type, struct span body);

/* Like http_reply, but takes the buffer's memory instead of copying it, and leaves it empty. */
void http_reply_buffer(struct http_request *request, int status, const char *type,
                       struct buffer *body);

/* Sends the bytes from `start` up to `end` of a regular file, with sendfile. Takes `fd`. */
void http_reply_file(struct http_request *request, int status, const char *type, int fd,
                     off_t start, off_t end);

/* Sends a 200. */
void http_reply_json(struct http_request *request, struct span json);

void http_reply_text(struct http_request *request, int status, const char *text);
void http_reply_no_content(struct http_request *request);

/* Returns the status that suits the error's kind. */
int http_status_of_error(const struct error *err);

/* Sends the error's text, with the status that suits its kind. */
void http_reply_error(struct http_request *request, const struct error *err);

/* Sends the error as {"code":404,"message":"..."}. ERROR_MALFORMED is a 400 here, not a 422. */
void http_reply_json_error(struct http_request *request, const struct error *err);

/* Answers a request that was given up because its client had left. Few clients will see it. */
void http_reply_client_left(struct http_request *request);
