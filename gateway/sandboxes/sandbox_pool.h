/* All sandboxes: the warm pools, the slots, and the queue of those who wait for one. */
#pragma once

#include "gateway/sandboxes/sandbox.h"

struct fleet_settings {
    struct premises *premises;           /* borrowed */
    const struct blueprints *blueprints; /* borrowed */
    int max_sandboxes;                   /* that are handed out or promised; spares come on top */
    int slot_wait_ms;
};

struct fleet;

struct fleet *fleet_new(struct fleet_settings settings);

/* Refuses those who wait, and kills every sandbox. It is empty when they are gone. */
void fleet_close(struct fleet *fleet);
bool fleet_is_empty(const struct fleet *fleet);

/* Before the server whose requests it may hold. */
void fleet_free(struct fleet *fleet);

/* Has the live sandbox, or else the error. */
typedef void fleet_granted(void *arg, struct sandbox *sandbox, const struct error *err);

/* Takes the order. `granted` is called once, perhaps before this returns. */
void fleet_claim(struct fleet *fleet, struct order order, fleet_granted *granted, void *arg);

/* The live ones, in the order of their hand-out. Start with NULL. */
struct sandbox *fleet_next(const struct fleet *fleet, const struct sandbox *after);
struct sandbox *fleet_previous(const struct fleet *fleet, const struct sandbox *before);

/* A live one, or NULL. */
struct sandbox *fleet_find(const struct fleet *fleet, const char *id);

/* Answers the request with a 204 once nothing is left of it. */
void fleet_kill(struct sandbox *sandbox, struct evhttp_request *request);
