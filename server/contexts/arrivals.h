/*
 * Keeps each context's requests in their order of arrival while a large one is being parsed on a
 * worker thread. A request proceeds once it is parsed, and no earlier one is, or may be, for the
 * same context. The registry (registry.h) owns one list, which is empty unless a large request is
 * being parsed.
 */
#pragma once

#include "protocol/random.h"

#include <sys/queue.h>

/* A request only moves down this list. */
enum arrival_state {
    ARRIVAL_UNROUTED, /* its context is not known yet, so all later requests wait */
    ARRIVAL_ROUTED,   /* `context_id` is set */
    ARRIVAL_PARSED,
};

/* A front end embeds this in its own struct, sets `proceed`, and zeroes the rest. */
struct arrival {
    /* Handles the request, which has been removed from the list. Must not change the list. */
    void (*proceed)(struct arrival *arrival);

    enum arrival_state state;
    char context_id[UUID_SIZE]; /* empty if the request is for no existing context */
    TAILQ_ENTRY(arrival) link;
};

TAILQ_HEAD(arrivals, arrival);

/* Adds a request to the end of the list, in the state ARRIVAL_UNROUTED. */
void arrivals_add(struct arrivals *arrivals, struct arrival *arrival);

/* Changes a request's state. Before this returns, every request that can proceed has done so. */
void arrivals_advance(struct arrivals *arrivals, struct arrival *arrival, enum arrival_state state);
