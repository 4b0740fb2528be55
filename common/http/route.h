/* Finds the route for a request, among a server's APIs. Private to common/http. */
#pragma once

#include "common/http/server.h"

/* APIs in the order in which they were added. A zeroed router has no routes. */
struct router {
    struct router_entry {
        const struct http_api *api;
        void *arg;
    } * entries;
    size_t count;
};

struct route_match {
    const struct http_route *route; /* NULL if there is none; the other fields are then zero */
    const struct http_api *api;
    void *arg;
    struct span id; /* the part of the path that matched {id}, still encoded; else {NULL, 0} */
};

void router_add(struct router *router, const struct http_api *api, void *arg);
void router_free(struct router *router);

/*
 * Finds the API among `virtual_hosts` that serves the request's Host. Sets *found to a router with
 * only that API, which borrows from `virtual_hosts`. Returns false if there is none.
 */
bool router_find_virtual_host(const struct router *virtual_hosts,
                              const struct http_request *request, struct router *found);

struct route_match router_match(const struct router *router, const struct http_request *request);

/* Answers a request that has no route: with a 405 if its path has one, and else with a 404. */
void router_refuse(const struct router *router, struct http_request *request);

/* Returns true if `path` matches `pattern`, with or without a final slash. *id points into it. */
bool route_matches(const char *pattern, const char *path, struct span *id);
