/* Replies that are sent whole. Each call ends the request, whether or not its client is still
 * there. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/http.h>

/* Statuses that libevent 2.1 has no names for. 2.2 has, so these are spelled otherwise. */
enum {
    HTTP_MADE = 201,
    HTTP_PART = 206,
    HTTP_NO_TOKEN = 401,
    HTTP_REFUSED = 403,
    HTTP_CONFLICTING = 409,
    HTTP_NO_SUCH_RANGE = 416,
    HTTP_UNPROCESSABLE = 422,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_HEADERS_TOO_LARGE = 431,
    HTTP_NO_SANDBOX = 502,
    HTTP_TOO_LATE = 504,
    HTTP_NO_SPACE = 507,
};

PRINTF_LIKE(3, 4)
void http_set_header(struct evhttp_request *request, const char *name, const char *format, ...);

void http_reply(struct evhttp_request *request, int status, const char *type, struct span body);
void http_reply_json(struct evhttp_request *request, struct span json);
void http_reply_text(struct evhttp_request *request, int status, const char *text);

/* Takes the body's memory, rather than copy it. */
void http_reply_taking(struct evhttp_request *request, int status, const char *type,
                       struct buffer *body);

/* The error's text, under the status for its kind. */
void http_reply_error(struct evhttp_request *request, const struct error *err);

/* As E2B's own services give it: {"code":404,"message":"..."}. They have no 422. */
void http_reply_json_error(struct evhttp_request *request, const struct error *err);
