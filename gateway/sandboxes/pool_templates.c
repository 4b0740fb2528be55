/*
 * The templates that a pool has sandboxes of: all configured ones, and the built ones that are in
 * use.
 */
#include "gateway/sandboxes/scheduler.h"

#include "support/system.h"
#include "support/timer.h"

enum {
    EVICTION_INTERVAL_MS = 1000,
    MAX_IDLE_MS = 600000,
    MAX_BUILT_WITH_SPARES = 8,
};

static void on_fork_server_changed(void *pool)
{
    scheduler_run(pool);
}

static void add_state(struct sandbox_pool *pool, struct template_state *state,
                      const struct sandbox_template *template)
{
    state->template = template;
    state->fork_server =
        shared_fork_server_new(pool->settings.sandbox.host, template, on_fork_server_changed, pool);
    preload_report_init(&state->preload_report, template);
    TAILQ_INSERT_TAIL(&pool->template_states, state, link);
}

static void remove_state(struct sandbox_pool *pool, struct template_state *state)
{
    TAILQ_REMOVE(&pool->template_states, state, link);
    shared_fork_server_free(state->fork_server);
    preload_report_free(&state->preload_report);
    template_free(&state->built);
    free(state);
}

struct template_state *pool_templates_state_of(const struct sandbox_pool *pool,
                                               const struct sandbox_template *template)
{
    struct template_state *state = TAILQ_FIRST(&pool->template_states);
    while (state->template != template)
        state = TAILQ_NEXT(state, link);
    return state;
}

/* Built templates. */

static bool is_in_use(const struct sandbox_pool *pool, const struct sandbox_template *template)
{
    const struct entry *entry;
    TAILQ_FOREACH(entry, &pool->entries, link)
        if (entry->sandbox.kind.template == template)
            return true;
    const struct waiter *waiter;
    TAILQ_FOREACH(waiter, &pool->waiters, link)
        if (waiter->kind.template == template)
            return true;
    return false;
}

static bool should_keep_spares(const struct sandbox_pool *pool, const struct template_state *state)
{
    int more_recent_count = 0;
    const struct template_state *other;
    TAILQ_FOREACH(other, &pool->template_states, link)
        if (!other->is_draining && other->last_used_ms > state->last_used_ms)
            more_recent_count++;
    return more_recent_count < MAX_BUILT_WITH_SPARES &&
           system_monotonic_ms() - state->last_used_ms < MAX_IDLE_MS &&
           records_is_tagged(pool->settings.catalog->planner->store, state->built.build_id);
}

/* This polls, because another process may change the tags too. */
static void on_eviction_timer(evutil_socket_t fd, short what, void *arg)
{
    struct sandbox_pool *pool = arg;
    struct catalog *catalog = pool->settings.catalog;
    struct template_state *next;
    for (struct template_state *state = TAILQ_FIRST(&pool->template_states); state != NULL;
         state = next) {
        next = TAILQ_NEXT(state, link);
        if (state->built.build_id == NULL)
            continue;
        if (!should_keep_spares(pool, state))
            state->is_draining = true;
        if (state->is_draining && !is_in_use(pool, state->template)) {
            remove_state(pool, state);
            catalog_collect_layers(catalog);
        } else {
            timer_start(pool->eviction_timer, EVICTION_INTERVAL_MS);
        }
    }
    scheduler_run(pool);
}

void sandbox_pool_evict_templates(struct sandbox_pool *pool)
{
    timer_start(pool->eviction_timer, 0);
}

static bool find_or_load(struct sandbox_pool *pool, const char *build_id,
                         struct template_state **out, struct error *err)
{
    TAILQ_FOREACH(*out, &pool->template_states, link)
        if ((*out)->built.build_id != NULL && strcmp((*out)->built.build_id, build_id) == 0)
            return true;
    struct template_state *state = NEW(struct template_state);
    if (!catalog_load(pool->settings.catalog, build_id, &state->built, err)) {
        template_free(&state->built);
        free(state);
        return false;
    }
    add_state(pool, state, &state->built);
    timer_start(pool->eviction_timer, EVICTION_INTERVAL_MS);
    *out = state;
    return true;
}

bool sandbox_pool_find_template(struct sandbox_pool *pool, const char *name,
                                const struct sandbox_template **template, struct error *err)
{
    AUTO(freep) char *build_id = NULL;
    if (!catalog_find(pool->settings.catalog, name, template, &build_id, err))
        return false;
    if (build_id == NULL)
        return true;
    struct template_state *state;
    if (!find_or_load(pool, build_id, &state, err))
        return false;
    state->is_draining = false;
    state->last_used_ms = system_monotonic_ms();
    *template = state->template;
    return true;
}

bool sandbox_pool_find_substitute(struct sandbox_pool *pool, bool has_image,
                                  const struct sandbox_template **template, struct error *err)
{
    struct catalog *catalog = pool->settings.catalog;
    if (has_image && !catalog_unnamed_template(catalog, template, err))
        return false;
    if (!has_image && catalog_base(catalog)->image == NULL) {
        *template = catalog_base(catalog);
        return true;
    }
    const struct template_state *state;
    TAILQ_FOREACH(state, &pool->template_states, link) {
        if (has_image ? state->template == *template : state->template->image == NULL) {
            *template = state->template;
            return true;
        }
    }
    if (!has_image)
        return error_set(
            err, ERROR_INVALID,
            "its files need a template without an image, and the gateway has none now");
    add_state(pool, NEW(struct template_state), *template);
    return true;
}

/* All of them. */

void pool_templates_init(struct sandbox_pool *pool)
{
    pool->eviction_timer = timer_new(pool->settings.sandbox.host->base, on_eviction_timer, pool);
    TAILQ_INIT(&pool->template_states);
    const struct templates *configured = pool->settings.catalog->configured;
    for (size_t i = 0; i < configured->count; i++)
        add_state(pool, NEW(struct template_state), &configured->items[i]);
}

void pool_templates_free(struct sandbox_pool *pool)
{
    struct template_state *next;
    for (struct template_state *state = TAILQ_FIRST(&pool->template_states); state != NULL;
         state = next) {
        next = TAILQ_NEXT(state, link);
        remove_state(pool, state);
    }
    event_free(pool->eviction_timer);
}
