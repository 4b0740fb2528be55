#include "server/pool/pool.h"

#include "server/pool/fork_server_manager.h"
#include "support/log.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    /* Refilling waits a moment, so that the context that took a spare has the CPUs for a cell. */
    REFILL_DELAY_MS = 15,

    /* Each time that a spare dies, the delay before refilling doubles and grows by the step. */
    RETRY_DELAY_STEP_MS = 500,
    MAX_RETRY_DELAY_MS = 60000,
};

/* A kernel that the pool has started ahead of need. */
struct spare {
    struct pool *pool;
    struct kernel *kernel;
    bool is_ready;
    TAILQ_ENTRY(spare) link;
};

struct pool {
    const struct supervisor *supervisor;
    struct fork_server_manager *fork_servers;
    const char *cwd;
    int target_count;
    void (*changed)(void *arg);
    void *arg;

    TAILQ_HEAD(spares, spare) spares; /* oldest first; only the last spare can still be starting */
    int count;
    long retry_delay_ms; /* returns to 0 when a spare becomes ready */
    struct event *refill_timer;
};

/* Removes the spare from the pool and frees it. Returns its kernel, which the caller then owns. */
static struct kernel *detach_spare(struct spare *spare)
{
    AUTO(freep) struct spare *detached = spare;
    TAILQ_REMOVE(&spare->pool->spares, spare, link);
    spare->pool->count--;
    return spare->kernel;
}

static void discard_spares(struct pool *pool)
{
    while (!TAILQ_EMPTY(&pool->spares))
        kernel_free(detach_spare(TAILQ_FIRST(&pool->spares)));
}

static void on_spare_ready(void *arg)
{
    struct spare *spare = arg;
    spare->is_ready = true;
    spare->pool->retry_delay_ms = 0;
    if (!evtimer_pending(spare->pool->refill_timer, NULL))
        timer_start(spare->pool->refill_timer, 0);
}

static void on_spare_died(void *arg, const char *why)
{
    struct spare *spare = arg;
    log_line("a spare kernel %s", why);
    struct pool *pool = spare->pool;
    pool->retry_delay_ms = MIN(2 * pool->retry_delay_ms + RETRY_DELAY_STEP_MS, MAX_RETRY_DELAY_MS);
    timer_start(pool->refill_timer, pool->retry_delay_ms);
    kernel_free(detach_spare(spare));
}

/*
 * Starts one spare, if the pool is short of spares and none is starting. Spares start one at a time
 * so that a new context's fork never has to queue behind several others.
 */
static void on_refill_timer(evutil_socket_t fd, short what, void *arg)
{
    static const struct kernel_observer observer = {.ready = on_spare_ready, .died = on_spare_died};

    struct pool *pool = arg;
    struct spare *last = TAILQ_LAST(&pool->spares, spares);
    if (pool->count >= pool->target_count || (last != NULL && !last->is_ready) ||
        !fork_server_manager_is_ready(pool->fork_servers))
        return;

    struct spare *spare = NEW(struct spare);
    spare->pool = pool;
    struct error err;
    if (!kernel_new(pool->supervisor, OWN_KERNEL_OPTIONS, &observer, spare, &spare->kernel, &err)) {
        log_line("cannot make a spare kernel: %s", err.text);
        free(spare);
        return;
    }
    TAILQ_INSERT_TAIL(&pool->spares, spare, link);
    pool->count++;
    fork_server_manager_start_kernel(pool->fork_servers, spare->kernel, pool->cwd);
}

/* Replaces the spares, which were forked from the previous fork server. */
static void on_fork_server_changed(void *arg)
{
    struct pool *pool = arg;
    discard_spares(pool);
    timer_start(pool->refill_timer, REFILL_DELAY_MS);
    pool->changed(pool->arg);
}

struct pool *pool_new(const struct supervisor *supervisor, struct python_settings settings,
                      const char *cwd, void (*changed)(void *arg), void *arg)
{
    struct pool *pool = NEW(struct pool);
    *pool = (struct pool){
        .supervisor = supervisor,
        .fork_servers =
            fork_server_manager_new(supervisor, settings, cwd, on_fork_server_changed, pool),
        .cwd = cwd,
        .target_count = settings.spares,
        .changed = changed,
        .arg = arg,
        .spares = TAILQ_HEAD_INITIALIZER(pool->spares),
        .refill_timer = timer_new(supervisor->base, on_refill_timer, pool),
    };
    return pool;
}

void pool_free(struct pool *pool)
{
    discard_spares(pool);
    fork_server_manager_free(pool->fork_servers);
    event_free(pool->refill_timer);
    free(pool);
}

bool pool_take(struct pool *pool, const char *cwd, bool cold,
               const struct kernel_observer *observer, void *arg, struct kernel **out,
               struct error *err)
{
    fork_server_manager_refresh(pool->fork_servers);
    if (!fork_server_manager_is_ready(pool->fork_servers)) {
        /* Without a fork server, we cannot tell whether the spares' modules are out of date. */
        discard_spares(pool);
        cold = true;
    }

    if (!cold && !TAILQ_EMPTY(&pool->spares)) {
        *out = detach_spare(TAILQ_FIRST(&pool->spares));
        kernel_set_observer(*out, observer, arg);
    } else {
        struct kernel_options options = OWN_KERNEL_OPTIONS;
        options.starts_slowly = cold;
        if (!kernel_new(pool->supervisor, options, observer, arg, out, err))
            return false;
        if (cold) {
            fork_server_manager_start_kernel_cold(pool->fork_servers, *out, cwd);
            return true;
        }
        fork_server_manager_start_kernel(pool->fork_servers, *out, cwd);
    }

    /* A forked kernel starts in the fork server's directory. */
    kernel_change_directory(*out, cwd);
    timer_start(pool->refill_timer, TAILQ_EMPTY(&pool->spares) ? 0 : REFILL_DELAY_MS);
    return true;
}
