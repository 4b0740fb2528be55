#include "gateway/sandboxes/sandbox_pool.h"

#include "gateway/network/resolver.h"
#include "gateway/sandboxes/scheduler.h"
#include "support/timer.h"

#include <sched.h>
#include <sys/param.h>

enum {
    /* Spares are replaced this late so that a new sandbox's first cell gets the processors. */
    REFILL_DELAY_MS = 25,
    SHRINK_INTERVAL_MS = 2000,
};

/* Requests. */

static void on_slot_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct waiter *waiter = arg;
    const struct sandbox_pool_settings *settings = &waiter->pool->settings;
    struct error err;
    error_set(&err, ERROR_LIMIT,
              "all %d sandboxes (--max-sandboxes) stayed in use for %g s (--slot-wait)",
              settings->max_sandboxes, settings->slot_wait_ms / 1000.0);
    scheduler_fail_waiter(waiter, &err);
}

void sandbox_pool_acquire(struct sandbox_pool *pool, struct sandbox_spec spec,
                          sandbox_pool_acquired *acquired, void *arg)
{
    struct waiter *waiter = NEW(struct waiter);
    *waiter = (struct waiter){
        .pool = pool,
        .spec = spec,
        .kind = sandbox_kind_of_spec(&spec, pool->settings.sandbox.host->cgroup_root),
        .acquired = acquired,
        .arg = arg,
        .start_count_at_request = pool->start_count,
        .slot_deadline = timer_new(pool->settings.sandbox.host->base, on_slot_deadline, waiter),
    };
    if (sandbox_spec_needs_own_start(&spec))
        waiter->kind.request_number = ++pool->last_request_number;
    TAILQ_INSERT_TAIL(&pool->waiters, waiter, link);
    if (!spec.is_startup_check) {
        scheduler_note_demand(pool, &waiter->kind);
        if (!evtimer_pending(pool->shrink_timer, NULL))
            timer_start(pool->shrink_timer, SHRINK_INTERVAL_MS);
        timer_start(waiter->slot_deadline, pool->settings.slot_wait_ms);
        if (!evtimer_pending(pool->refill_timer, NULL))
            timer_start(pool->refill_timer, REFILL_DELAY_MS);
    }
    scheduler_run(pool);
}

void sandbox_pool_cancel(struct sandbox_pool *pool, const void *arg)
{
    struct waiter *waiter;
    TAILQ_FOREACH(waiter, &pool->waiters, link) {
        if (waiter->arg == arg) {
            scheduler_drop_waiter(waiter);
            scheduler_run(pool);
            return;
        }
    }
    struct entry *entry;
    TAILQ_FOREACH(entry, &pool->entries, link)
        if (entry->waiter != NULL && entry->waiter->arg == arg)
            scheduler_abandon_sandbox(entry);
}

void sandbox_pool_kill(struct sandbox *sandbox, void (*gone)(void *arg), void *arg)
{
    struct entry *entry = entry_of(sandbox);
    entry->gone = gone;
    entry->gone_arg = arg;
    sandbox_kill(sandbox, "killed");
}

void sandbox_pool_suspend(struct sandbox *sandbox)
{
    struct entry *entry = entry_of(sandbox);
    entry->has_slot = false;
    entry->pool->slots_taken--;
    sandbox_suspend(sandbox);
    scheduler_run(entry->pool);
}

static void on_refill_timer(evutil_socket_t fd, short what, void *pool)
{
    scheduler_run(pool);
}

/*
 * Drops half of each template's spares that stayed unused for a whole interval, but keeps at least
 * its `pool_size`.
 */
static void on_shrink_timer(evutil_socket_t fd, short what, void *arg)
{
    struct sandbox_pool *pool = arg;
    struct template_state *state;
    TAILQ_FOREACH(state, &pool->template_states, link) {
        state->extra_spares -= MIN(state->extra_spares, (state->unused_spares + 1) / 2);
        state->unused_spares = state->template->pool_size + state->extra_spares;
        if (state->extra_spares > 0)
            timer_start(pool->shrink_timer, SHRINK_INTERVAL_MS);
    }
    scheduler_run(pool);
}

/* Finding live sandboxes. */

struct sandbox *sandbox_pool_next(const struct sandbox_pool *pool, const struct sandbox *after)
{
    struct entry *entry = TAILQ_FIRST(&pool->entries);
    if (after != NULL)
        entry = TAILQ_NEXT(entry_of(after), link);
    while (entry != NULL && entry->sandbox.state != SANDBOX_LIVE)
        entry = TAILQ_NEXT(entry, link);
    return entry != NULL ? &entry->sandbox : NULL;
}

struct sandbox *sandbox_pool_find(const struct sandbox_pool *pool, const char *id)
{
    struct sandbox *sandbox = sandbox_pool_next(pool, NULL);
    while (sandbox != NULL && strcmp(sandbox->record.id, id) != 0)
        sandbox = sandbox_pool_next(pool, sandbox);
    return sandbox;
}

/* The pool itself. */

struct sandbox_pool *sandbox_pool_new(struct sandbox_pool_settings settings)
{
    cpu_set_t processors = {0};
    sched_getaffinity(0, sizeof processors, &processors);
    struct sandbox_pool *pool = NEW(struct sandbox_pool);
    struct host *host = settings.sandbox.host;
    pool->settings = settings;
    pool->settings.sandbox.resolver = resolver_new(host->base, host->directory);
    pool->max_starting = CPU_COUNT(&processors) + 1;
    pool->refill_timer = timer_new(host->base, on_refill_timer, pool);
    pool->shrink_timer = timer_new(host->base, on_shrink_timer, pool);
    pool_templates_init(pool);
    TAILQ_INIT(&pool->entries);
    TAILQ_INIT(&pool->waiters);
    return pool;
}

const struct sandbox_settings *sandbox_pool_sandbox_settings(const struct sandbox_pool *pool)
{
    return &pool->settings.sandbox;
}

void sandbox_pool_observe(struct sandbox_pool *pool, const struct sandbox_pool_observer *observer,
                          void *arg)
{
    pool->observer = observer;
    pool->observer_arg = arg;
}

void sandbox_pool_refuse_requests(struct sandbox_pool *pool)
{
    pool->is_closed = true;
    scheduler_run(pool);
}

void sandbox_pool_close(struct sandbox_pool *pool)
{
    sandbox_pool_refuse_requests(pool);
    struct entry *entry;
    TAILQ_FOREACH(entry, &pool->entries, link)
        sandbox_kill(&entry->sandbox, "stopping");
}

bool sandbox_pool_is_empty(const struct sandbox_pool *pool)
{
    return TAILQ_EMPTY(&pool->entries);
}

void sandbox_pool_free(struct sandbox_pool *pool)
{
    struct error why;
    error_set(&why, ERROR_UNAVAILABLE, "the gateway is shutting down");
    sandbox_pool_close(pool);
    while (!sandbox_pool_is_empty(pool))
        scheduler_remove_sandbox(&TAILQ_FIRST(&pool->entries)->sandbox, &why);
    event_free(pool->refill_timer);
    event_free(pool->shrink_timer);
    resolver_free(pool->settings.sandbox.resolver);
    pool_templates_free(pool);
    free(pool);
}
