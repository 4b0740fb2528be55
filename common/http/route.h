/* Finds a request's route. Private to server/http. */
#pragma once

#include "common/http/server.h"

enum {
    ROUTER_MAX_APIS = 6
};

/* A zeroed router has no routes. */
struct router {
    struct {
        const struct http_api *api;
        void *arg;
    } entries[ROUTER_MAX_APIS];
    size_t count;
};

struct route_match {
    const struct http_api *api;
    const struct http_route *route; /* NULL if there is none */
    void *arg;
    char *id; /* NULL, or for the caller to free */
};

/* A slash at the end of the path makes no difference. *id borrows from the path. */
bool route_fits(const char *pattern, const char *path, struct span *id);

void router_add(struct router *router, const struct http_api *api, void *arg);

struct route_match router_match(const struct router *router, struct evhttp_request *request,
                                const char *path);

/* Answers a request that has no route with a 404 or a 405. */
void router_refuse(const struct router *router, struct evhttp_request *request, const char *path);
