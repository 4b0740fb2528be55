/* Replies that are sent whole. Each call ends the request, whether or not its client is still
 * there. */
#pragma once

#include "common/http/status.h"
#include "support/buffer.h"
#include "support/error.h"

#include <event2/http.h>

PRINTF_LIKE(3, 4)
void http_set_header(struct evhttp_request *request, const char *name, const char *format, ...);

void http_reply(struct evhttp_request *request, int status, const char *type, struct span body);
void http_reply_json(struct evhttp_request *request, struct span json);
void http_reply_text(struct evhttp_request *request, int status, const char *text);

/* Takes the body's memory, rather than copy it. */
void http_reply_buffer(struct evhttp_request *request, int status, const char *type,
                       struct buffer *body);

/* The error's text, under the status for its kind. */
void http_reply_error(struct evhttp_request *request, const struct error *err);

/* Sends the error as {"code":404,"message":"..."}. ERROR_MALFORMED is a 400 here, not a 422. */
void http_reply_json_error(struct evhttp_request *request, const struct error *err);
