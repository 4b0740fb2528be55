/* The list of sandboxes, with its filters and pages. */
#pragma once

#include "gateway/sandboxes/sandbox_pool.h"

/* Answers the request, unless it fails. */
MUST_USE bool listing_answer(const struct fleet *fleet, struct evhttp_request *request,
                             struct error *err);

/* For tests. Reads a time in RFC 3339, to the millisecond above. */
MUST_USE bool listing_parse_time(const char *text, int64_t *unix_ms);
