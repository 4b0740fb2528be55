/* Who may make a request: the token, and the rules that keep web pages out. */
#pragma once

#include "support/error.h"
#include "support/list.h"

#include <event2/http.h>

/* Borrows what it points to. */
struct guard {
    const char *token;           /* NULL if none is needed */
    const char *token_header;    /* may carry the token, besides Authorization and the path */
    const char *token_help;      /* the error for a missing or wrong token */
    const char *exposed_headers; /* the reply headers that a web page may read */
    const struct list *origins;  /* allowed, in lower case; "*" allows all */
    const char *only_host;       /* if set, Host must be this or a name for loopback */
    bool trusts_proxy;           /* so no origin is refused */
};

/*
 * Refuses a request from a web page that is not allowed, and gives one that is its CORS headers.
 * Sets *is_preflight for a request that asks only for those.
 */
MUST_USE bool guard_check_origin(const struct guard *guard, struct evhttp_request *request,
                                 bool *is_preflight, struct error *err);

/* Whether the request needs no token or has the right one. Moves *path past a /t/TOKEN. */
bool guard_check_token(const struct guard *guard, const struct evkeyvalq *headers,
                       const char **path);

/* For guard_check_origin, and for tests. Takes the value of a Host header. */
bool guard_allows_host(const struct guard *guard, const char *host);
