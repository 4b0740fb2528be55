/*
 * The signed URL of an execution's events, for a browser's EventSource, which cannot send a token.
 * The signature is a keyed hash of the execution's id, so the URL grants nothing but those events.
 *
 * The key is derived from a token. A sandbox's server has no token, so the gateway sends it the key
 * with each request, in EVENTS_URL_KEY_HEADER, and checks the signatures itself.
 */
#pragma once

#include "support/error.h"

#define EXECUTION_ID_HEADER "X-Execution-Id"
#define EVENTS_URL_HEADER "X-Events-Url"
#define EXECUTION_HEADERS EXECUTION_ID_HEADER ", " EVENTS_URL_HEADER
#define EVENTS_URL_KEY_HEADER "X-Events-Url-Key"
#define EVENTS_URL_SANDBOX_PARAMETER "sandbox"

/* Returns the key for a token, which the caller frees. The key does not reveal the token. */
char *events_url_key(const char *token);

/*
 * Returns the URL's path and query, which the caller frees. `key` is NULL for a server without a
 * token, and `sandbox_id` is NULL outside a sandbox.
 */
char *events_url_format(const char *execution_id, const char *key, const char *sandbox_id);

/* Fails with ERROR_UNAUTHENTICATED unless `query` has the execution's signature under `token`. */
MUST_USE bool events_url_check(const char *execution_id, const char *query, const char *token,
                               struct error *err);
