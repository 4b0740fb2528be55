/* The routes of a sandbox's network namespace. slirp4netns gives it no IPv6. */
#pragma once

#include "gateway/templates/template.h"

/* A zeroed one is empty. */
struct routing {
    struct route {
        struct range range;
        bool is_open;
    } * routes;
    size_t count;
};

/* Closes the host's present addresses and the private ranges, but for what the blueprint allows. */
MUST_USE bool routing_plan(const struct blueprint *blueprint, struct routing *routing,
                           struct error *err);

/* In this thread's namespace. Fit for a forked child. On failure, errno says why. */
MUST_USE bool routing_apply(const struct routing *routing);

void routing_free(struct routing *routing);
