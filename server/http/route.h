/* Finds a request's route. Private to server/http. */
#pragma once

#include "server/http/server.h"

enum {
    ROUTER_MAX_TABLES = 4
};

/* A zeroed router has no routes. */
struct router {
    struct {
        const struct http_route *routes;
        void *arg;
    } tables[ROUTER_MAX_TABLES];
    size_t count;
};

struct route_match {
    const struct http_route *route;
    void *arg;
    char *id; /* NULL, or for the caller to free */
};

/* A slash at the end of the path makes no difference. *id borrows from the path. */
bool route_fits(const char *pattern, const char *path, struct span *id);

void router_add(struct router *router, const struct http_route *routes, void *arg);

/* When there is no match, it has answered the request with a 404 or a 405. */
MUST_USE bool router_match(const struct router *router, struct evhttp_request *request,
                           const char *path, struct route_match *match);
