/* Replies that are sent whole. Each call ends the request, whether or not its client is still
 * there. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/http.h>

/* Statuses that libevent 2.1 has no names for. 2.2 has, so these are spelled otherwise. */
enum {
    HTTP_NO_TOKEN = 401,
    HTTP_REFUSED = 403,
    HTTP_CONFLICTING = 409,
    HTTP_UNPROCESSABLE = 422,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_HEADERS_TOO_LARGE = 431,
};

void http_reply(struct evhttp_request *request, int status, const char *type, struct span body);
void http_reply_json(struct evhttp_request *request, struct span json);
void http_reply_text(struct evhttp_request *request, int status, const char *text);

/* The error's text, under the status for its kind. */
void http_reply_error(struct evhttp_request *request, const struct error *err);
