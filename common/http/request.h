/* The parts of a request's head. */
#pragma once

#include "support/error.h"

#include <event2/event.h>
#include <event2/http.h>

/* NULL if it is absent. */
static inline const char *http_header(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

/* Returns the text after the "?" of the target, or "" if there is none. */
const char *http_query(struct evhttp_request *request);

/* Of the first of `methods`, which are bits of evhttp_cmd_type. */
const char *http_method_name(unsigned methods);

/* Before its reply has begun, evhttp itself does not notice. */
bool http_client_has_left(struct evhttp_request *request);

/* Calls once, when the client has left or has sent more. The caller frees the event. */
struct event *http_watch_client(struct evhttp_request *request, event_callback_fn stirred,
                                void *arg);

/* A query parameter, decoded, for the caller to free. Absent and empty both give NULL. */
MUST_USE bool http_parameter(struct evhttp_request *request, const char *name, char **value,
                             struct error *err);

/* Leaves *number as it is if the parameter is absent. */
MUST_USE bool http_number_parameter(struct evhttp_request *request, const char *name, long least,
                                    long most, long *number, struct error *err);
