/* Signed URLs, which let their holder read or write one file without the token. */
#pragma once

#include "support/error.h"

#include <event2/http.h>

/* Whether the request's URL was signed with that token, expired or not. */
bool signature_matches(struct evhttp_request *request, const char *token);

/* Fails with envd's own words. With a NULL token, it always does. */
MUST_USE bool signature_check(struct evhttp_request *request, const char *token, struct error *err);
