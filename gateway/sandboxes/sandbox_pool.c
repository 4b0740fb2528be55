#include "gateway/sandboxes/sandbox_pool.h"

#include "support/log.h"
#include "support/timer.h"

#include <sched.h>

enum {
    REFILL_DELAY_MS = 25, /* so that a new sandbox's first cell has the processors to itself */
    RETRY_DELAY_MS = 5000,
};

/* Somebody who waits: first for a slot, and then, in it, for a spare. */
struct claim {
    struct fleet *fleet;
    struct order order;
    fleet_granted *granted;
    void *arg;
    bool has_slot;
    struct event *deadline;
    TAILQ_ENTRY(claim) link;
};

struct fleet {
    struct fleet_settings settings;
    TAILQ_HEAD(sandboxes, sandbox) sandboxes;
    TAILQ_HEAD(, claim) claims;
    int slots_taken;
    int max_starting; /* more at once would only make each of them late */
    unsigned long handed_out;
    struct event *refill; /* while it is pending, pools are left as they are */
    bool is_closed;
};

static void balance(struct fleet *fleet);

/* Claims. */

static void settle(struct claim *claim, struct sandbox *sandbox, const struct error *err)
{
    claim->granted(claim->arg, sandbox, err);
    event_free(claim->deadline);
    order_free(&claim->order);
    free(claim);
}

static void refuse(struct claim *claim, const struct error *err)
{
    TAILQ_REMOVE(&claim->fleet->claims, claim, link);
    claim->fleet->slots_taken -= claim->has_slot;
    settle(claim, NULL, err);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct claim *claim = arg;
    struct error err;
    error_set(&err, ERROR_LIMIT,
              "all %d sandboxes (--max-sandboxes) stayed in use for %g s (--slot-wait)",
              claim->fleet->settings.max_sandboxes, claim->fleet->settings.slot_wait_ms / 1000.0);
    refuse(claim, &err);
}

void fleet_claim(struct fleet *fleet, struct order order, fleet_granted *granted, void *arg)
{
    struct claim *claim = NEW(struct claim);
    *claim =
        (struct claim){fleet, order, granted, arg,
                       .deadline = timer_new(fleet->settings.premises->base, on_deadline, claim)};
    if (!order.is_trial)
        timer_start(claim->deadline, fleet->settings.slot_wait_ms);
    TAILQ_INSERT_TAIL(&fleet->claims, claim, link);
    if (!order.is_trial && !evtimer_pending(fleet->refill, NULL))
        timer_start(fleet->refill, REFILL_DELAY_MS);
    balance(fleet);
}

/* Sandboxes. */

static void hand_out(struct sandbox *sandbox)
{
    struct fleet *fleet = sandbox->fleet;
    struct claim *claim = sandbox->claim;
    sandbox->claim = NULL;
    sandbox->serial = ++fleet->handed_out;
    TAILQ_REMOVE(&fleet->sandboxes, sandbox, link);
    TAILQ_INSERT_TAIL(&fleet->sandboxes, sandbox, link);
    settle(claim, sandbox, NULL);
}

static void on_advanced(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_LIVE)
        hand_out(sandbox);
    else
        balance(sandbox->fleet);
}

/* It costs one claim its turn, so that a fault that lasts keeps nobody waiting for ever. */
static void note_failed_start(struct fleet *fleet, const struct blueprint *blueprint,
                              const struct error *why)
{
    struct claim *claim;
    TAILQ_FOREACH(claim, &fleet->claims, link)
        if (claim->has_slot && claim->order.blueprint == blueprint)
            break;
    if (claim != NULL)
        refuse(claim, why);
    else if (!fleet->is_closed)
        log_line("a spare sandbox of %s failed: %s", blueprint->names.items[0], why->text);
    timer_start(fleet->refill, RETRY_DELAY_MS);
}

static void on_ended(struct sandbox *sandbox, const struct error *why)
{
    struct fleet *fleet = sandbox->fleet;
    TAILQ_REMOVE(&fleet->sandboxes, sandbox, link);
    fleet->slots_taken -= sandbox->has_slot;
    if (sandbox->claim != NULL)
        settle(sandbox->claim, NULL, why);
    else if (!sandbox->has_slot)
        note_failed_start(fleet, sandbox->blueprint, why);
    struct evhttp_request *killer = sandbox->killer;
    sandbox_free(sandbox);
    if (killer != NULL)
        evhttp_send_reply(killer, HTTP_STATUS_NO_CONTENT, NULL, NULL);
    balance(fleet);
}

void fleet_kill(struct sandbox *sandbox, struct evhttp_request *request)
{
    sandbox->killer = request;
    sandbox_kill(sandbox, "killed");
}

/* Keeping supply and demand together. */

/* Of any blueprint, if that is NULL. */
static int count_in(const struct fleet *fleet, const struct blueprint *blueprint,
                    enum sandbox_state state)
{
    int count = 0;
    const struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &fleet->sandboxes, link)
        count += sandbox->state == state && (blueprint == NULL || sandbox->blueprint == blueprint);
    return count;
}

/* Starts more while there are fewer than `wanted` to hand out. False if that failed. */
static bool supply(struct fleet *fleet, const struct blueprint *blueprint, int wanted)
{
    static const struct sandbox_observer observer = {on_advanced, on_ended};
    while (count_in(fleet, NULL, SANDBOX_STARTING) < fleet->max_starting &&
           count_in(fleet, blueprint, SANDBOX_STARTING) +
                   count_in(fleet, blueprint, SANDBOX_SPARE) <
               wanted) {
        struct sandbox *sandbox;
        struct error err;
        if (!sandbox_start(fleet->settings.premises, blueprint, &observer, &sandbox, &err)) {
            note_failed_start(fleet, blueprint, &err);
            return false;
        }
        sandbox->fleet = fleet;
        TAILQ_INSERT_TAIL(&fleet->sandboxes, sandbox, link);
    }
    return true;
}

static void match(struct fleet *fleet, struct claim *claim)
{
    struct sandbox *spare;
    TAILQ_FOREACH(spare, &fleet->sandboxes, link)
        if (spare->state == SANDBOX_SPARE && spare->blueprint == claim->order.blueprint)
            break;
    if (spare == NULL)
        return;
    TAILQ_REMOVE(&fleet->claims, claim, link);
    spare->claim = claim;
    spare->has_slot = true;
    sandbox_brief(spare, claim->order);
    claim->order = (struct order){0};
    if (spare->state == SANDBOX_LIVE)
        hand_out(spare);
}

static void serve_claims(struct fleet *fleet)
{
    for (struct claim *claim = TAILQ_FIRST(&fleet->claims), *next; claim != NULL; claim = next) {
        next = TAILQ_NEXT(claim, link);
        if (!claim->has_slot && fleet->slots_taken >= fleet->settings.max_sandboxes)
            return;
        fleet->slots_taken += !claim->has_slot;
        claim->has_slot = true;
        event_del(claim->deadline);
        match(fleet, claim);
    }
}

/* In the claims' own order. False after a failure, which has cost one of them its place. */
static bool supply_claims(struct fleet *fleet)
{
    const struct blueprints *blueprints = fleet->settings.blueprints;
    AUTO(freep) int *wanted = memory_check(calloc(blueprints->count, sizeof(int)));
    const struct claim *claim;
    TAILQ_FOREACH(claim, &fleet->claims, link) {
        const struct blueprint *blueprint = claim->order.blueprint;
        if (claim->has_slot && !supply(fleet, blueprint, ++wanted[blueprint - blueprints->items]))
            return false;
    }
    return true;
}

static void balance(struct fleet *fleet)
{
    if (fleet->is_closed) {
        struct error why;
        error_set(&why, ERROR_UNAVAILABLE, "the gateway is shutting down");
        for (struct claim *claim = TAILQ_FIRST(&fleet->claims), *next; claim; claim = next) {
            next = TAILQ_NEXT(claim, link);
            refuse(claim, &why);
        }
        return;
    }
    do
        serve_claims(fleet);
    while (!supply_claims(fleet));

    const struct blueprints *blueprints = fleet->settings.blueprints;
    for (size_t i = 0; i < blueprints->count && !evtimer_pending(fleet->refill, NULL); i++)
        supply(fleet, &blueprints->items[i], blueprints->items[i].pool);
}

static void on_refill(evutil_socket_t fd, short what, void *fleet)
{
    balance(fleet);
}

/* The fleet. */

struct fleet *fleet_new(struct fleet_settings settings)
{
    cpu_set_t processors = {0};
    sched_getaffinity(0, sizeof processors, &processors);
    struct fleet *fleet = NEW(struct fleet);
    fleet->settings = settings;
    fleet->max_starting = CPU_COUNT(&processors) + 1;
    fleet->refill = timer_new(settings.premises->base, on_refill, fleet);
    TAILQ_INIT(&fleet->sandboxes);
    TAILQ_INIT(&fleet->claims);
    return fleet;
}

struct sandbox *fleet_next(const struct fleet *fleet, const struct sandbox *after)
{
    struct sandbox *sandbox =
        after != NULL ? TAILQ_NEXT(after, link) : TAILQ_FIRST(&fleet->sandboxes);
    while (sandbox != NULL && sandbox->state != SANDBOX_LIVE)
        sandbox = TAILQ_NEXT(sandbox, link);
    return sandbox;
}

struct sandbox *fleet_previous(const struct fleet *fleet, const struct sandbox *before)
{
    struct sandbox *sandbox = before != NULL ? TAILQ_PREV(before, sandboxes, link)
                                             : TAILQ_LAST(&fleet->sandboxes, sandboxes);
    while (sandbox != NULL && sandbox->state != SANDBOX_LIVE)
        sandbox = TAILQ_PREV(sandbox, sandboxes, link);
    return sandbox;
}

struct sandbox *fleet_find(const struct fleet *fleet, const char *id)
{
    struct sandbox *sandbox = fleet_next(fleet, NULL);
    while (sandbox != NULL && strcmp(sandbox->id, id) != 0)
        sandbox = fleet_next(fleet, sandbox);
    return sandbox;
}

void fleet_close(struct fleet *fleet)
{
    fleet->is_closed = true;
    balance(fleet);
    struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &fleet->sandboxes, link)
        sandbox_kill(sandbox, "stopping");
}

bool fleet_is_empty(const struct fleet *fleet)
{
    return TAILQ_EMPTY(&fleet->sandboxes);
}

void fleet_free(struct fleet *fleet)
{
    struct error why;
    error_set(&why, ERROR_UNAVAILABLE, "the gateway is shutting down");
    fleet_close(fleet);
    while (!fleet_is_empty(fleet))
        on_ended(TAILQ_FIRST(&fleet->sandboxes), &why);
    event_free(fleet->refill);
    free(fleet);
}
