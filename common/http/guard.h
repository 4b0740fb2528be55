/*
 * Decides who may make a request: checks the server's token, and keeps out web pages, which could
 * otherwise reach a server on localhost from the user's browser. The server applies it to each
 * head.
 */
#pragma once

#include "common/http/request.h"
#include "support/list.h"

/* Borrows what it points to. */
struct guard {
    const char *token;           /* NULL if none is needed */
    const char *token_header;    /* may carry the token, as may Authorization and the path */
    const char *token_help;      /* the error for a missing or wrong token */
    const char *exposed_headers; /* the reply headers that a web page may read */
    const struct list *origins;  /* the allowed origins, in lower case; "*" allows all */
    const char *only_host;       /* if set, Host must be this or a name for loopback */
    const char *domain;          /* if set, Host may also be this or any name under it */
    bool trusts_proxy;           /* a proxy in front checks requests, so no origin is refused */
};

/* Fails with ERROR_FORBIDDEN if the request's Host is not allowed. */
MUST_USE bool guard_check_host(const struct guard *guard, const struct http_request *request,
                               struct error *err);

/*
 * Fails with ERROR_FORBIDDEN if the request's Origin is not allowed. For an allowed origin,
 * adds the CORS headers to the reply. Sets *is_preflight if the request asks only for those.
 */
MUST_USE bool guard_check_origin(const struct guard *guard, struct http_request *request,
                                 bool *is_preflight, struct error *err);

/*
 * Returns true if no token is needed, or if the request has the right one. If *path starts with
 * /t/TOKEN, moves it past that.
 */
bool guard_check_token(const struct guard *guard, const struct http_headers *headers,
                       const char **path);

/* Returns true if `host`, the value of a Host header or NULL, is allowed. */
bool guard_allows_host(const struct guard *guard, const char *host);
