#include "common/process/worker_pool.h"

#include "common/process/errand.h"

enum {
    MAX_RUNNING = 16
};

void chores_init(struct workers *workers, struct event_base *base)
{
    *workers = (struct workers){.base = base};
    STAILQ_INIT(&workers->waiting);
}

static void work(void *arg)
{
    struct chore *chore = arg;
    bool is_confined = account_is_other(chore->rights);
    chore->has_failed = (is_confined && !account_switch_thread(chore->rights, &chore->failure)) ||
                        !chore->work(chore, &chore->failure);
    if (is_confined)
        account_restore_thread();
}

static void start_waiting(struct workers *workers);

static void on_done(void *arg)
{
    struct chore *chore = arg;
    struct workers *workers = chore->owner;
    workers->running--;
    workers->urgent -= chore->is_urgent;
    chore->done(chore, chore->has_failed ? &chore->failure : NULL);
    start_waiting(workers);
}

static void start(struct chore *chore)
{
    chore->owner->running++;
    chore->owner->urgent += chore->is_urgent;
    errand_run(chore->owner->base, work, on_done, chore);
}

static void start_waiting(struct workers *workers)
{
    while (workers->running - workers->urgent < MAX_RUNNING && !STAILQ_EMPTY(&workers->waiting)) {
        struct chore *chore = STAILQ_FIRST(&workers->waiting);
        STAILQ_REMOVE_HEAD(&workers->waiting, link);
        start(chore);
    }
}

void worker_pool_submit(struct workers *workers, struct chore *chore)
{
    chore->owner = workers;
    if (chore->is_urgent)
        start(chore);
    else
        STAILQ_INSERT_TAIL(&workers->waiting, chore, link);
    start_waiting(workers);
}

void worker_pool_drain(struct workers *workers)
{
    while (workers->running > 0)
        event_base_loop(workers->base, EVLOOP_ONCE);
}
