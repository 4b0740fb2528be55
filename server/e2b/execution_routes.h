/* POST /execute, and the routes under /executions. routes.c has their table. */
#pragma once

#include "common/http/server.h"

/* Each handler's argument is the registry. */
MUST_USE http_handler execution_routes_post_execute;
MUST_USE http_handler execution_routes_get_all;
MUST_USE http_handler execution_routes_get_one;
MUST_USE http_handler execution_routes_get_events;
MUST_USE http_handler execution_routes_post_interrupt;
MUST_USE http_handler execution_routes_post_tool_result;
MUST_USE http_handler execution_routes_delete;

/*
 * The `authorize` of the API with the route for events: accepts a signed URL in place of the token.
 */
MUST_USE bool execution_routes_authorize(const struct http_request *request, const char *token,
                                         struct error *err);
