/* Replies that are sent whole. Each call ends the request, whether or not its client is still
 * there. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/http.h>

void http_reply_json(struct evhttp_request *request, struct span json);
void http_reply_text(struct evhttp_request *request, int status, const char *text);

/* The error's text, under the status for its kind. */
void http_reply_error(struct evhttp_request *request, const struct error *err);
