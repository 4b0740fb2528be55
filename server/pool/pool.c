#include "server/pool/pool.h"

#include "server/pool/fork_server_manager.h"
#include "support/log.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    REFILL_DELAY_MS = 15, /* the context that took a spare gets the processors for its first cell */
    RETRY_DELAY_MS = 500,
    LONGEST_RETRY_DELAY_MS = 60000,
};

struct spare {
    struct pool *pool;
    struct kernel *kernel;
    bool is_ready;
    TAILQ_ENTRY(spare) link;
};

struct pool {
    const struct supervisor *supervisor;
    struct forge *forge;
    const char *cwd;
    int wanted;
    void (*renewed)(void *arg);
    void *arg;

    TAILQ_HEAD(spares, spare) spares; /* oldest first; only the last can be still starting */
    int count;
    long retry_delay_ms; /* grows while spares die before they are ready */
    struct event *refill;
};

/* Gives up the spare, and returns its kernel. */
static struct kernel *release(struct spare *spare)
{
    AUTO(freep) struct spare *released = spare;
    TAILQ_REMOVE(&spare->pool->spares, spare, link);
    spare->pool->count--;
    return spare->kernel;
}

static void discard_spares(struct pool *pool)
{
    while (!TAILQ_EMPTY(&pool->spares))
        kernel_free(release(TAILQ_FIRST(&pool->spares)));
}

static void on_spare_ready(void *arg)
{
    struct spare *spare = arg;
    spare->is_ready = true;
    spare->pool->retry_delay_ms = 0;
    if (!evtimer_pending(spare->pool->refill, NULL))
        timer_start(spare->pool->refill, 0);
}

static void on_spare_died(void *arg, const char *why)
{
    struct spare *spare = arg;
    log_line("a spare kernel %s", why);
    struct pool *pool = spare->pool;
    pool->retry_delay_ms = MIN(2 * pool->retry_delay_ms + RETRY_DELAY_MS, LONGEST_RETRY_DELAY_MS);
    timer_start(pool->refill, pool->retry_delay_ms);
    kernel_free(release(spare));
}

/* One at a time, so that a request for a context never queues behind several. */
static void on_refill(evutil_socket_t fd, short what, void *arg)
{
    static const struct kernel_observer observer = {.ready = on_spare_ready, .died = on_spare_died};

    struct pool *pool = arg;
    struct spare *last = TAILQ_LAST(&pool->spares, spares);
    if (pool->count >= pool->wanted || (last != NULL && !last->is_ready) ||
        !forge_is_ready(pool->forge))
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
    forge_supply(pool->forge, spare->kernel, pool->cwd);
}

static void on_forge_changed(void *arg)
{
    struct pool *pool = arg;
    discard_spares(pool);
    timer_start(pool->refill, REFILL_DELAY_MS);
    pool->renewed(pool->arg);
}

struct pool *pool_new(const struct supervisor *supervisor, struct python_settings settings,
                      const char *cwd, void (*renewed)(void *arg), void *arg)
{
    struct pool *pool = NEW(struct pool);
    *pool = (struct pool){
        .supervisor = supervisor,
        .forge = forge_new(supervisor, settings, cwd, on_forge_changed, pool),
        .cwd = cwd,
        .wanted = settings.spares,
        .renewed = renewed,
        .arg = arg,
        .spares = TAILQ_HEAD_INITIALIZER(pool->spares),
        .refill = timer_new(supervisor->base, on_refill, pool),
    };
    return pool;
}

void pool_free(struct pool *pool)
{
    discard_spares(pool);
    forge_free(pool->forge);
    event_free(pool->refill);
    free(pool);
}

bool pool_take(struct pool *pool, const char *cwd, bool cold,
               const struct kernel_observer *observer, void *arg, struct kernel **out,
               struct error *err)
{
    forge_renew_if_needed(pool->forge);
    if (!forge_is_ready(pool->forge))
        discard_spares(pool); /* nothing says any more that their modules are the installed ones */
    cold = cold || !forge_is_ready(pool->forge);

    if (!cold && !TAILQ_EMPTY(&pool->spares)) {
        *out = release(TAILQ_FIRST(&pool->spares));
        kernel_set_observer(*out, observer, arg);
    } else if (!kernel_new(pool->supervisor, OWN_KERNEL_OPTIONS, observer, arg, out, err)) {
        return false;
    } else if (cold) {
        forge_supply_cold(pool->forge, *out, cwd);
        return true;
    } else {
        forge_supply(pool->forge, *out, cwd);
    }
    kernel_change_directory(*out, cwd);
    timer_start(pool->refill, TAILQ_EMPTY(&pool->spares) ? 0 : REFILL_DELAY_MS);
    return true;
}
