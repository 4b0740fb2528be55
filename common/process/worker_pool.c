#include "common/process/worker_pool.h"

#include "common/process/errand.h"

enum {
    MAX_RUNNING = 16
};

void chores_init(struct chores *chores, struct event_base *base)
{
    *chores = (struct chores){.base = base};
    STAILQ_INIT(&chores->waiting);
}

static void work(void *arg)
{
    struct chore *chore = arg;
    bool is_confined = account_is_other(chore->rights);
    chore->has_failed = (is_confined && !account_assume(chore->rights, &chore->failure)) ||
                        !chore->work(chore, &chore->failure);
    if (is_confined)
        account_resume();
}

static void start_waiting(struct chores *chores);

static void on_done(void *arg)
{
    struct chore *chore = arg;
    struct chores *chores = chore->owner;
    chores->running--;
    chores->urgent -= chore->is_urgent;
    chore->done(chore, chore->has_failed ? &chore->failure : NULL);
    start_waiting(chores);
}

static void start(struct chore *chore)
{
    chore->owner->running++;
    chore->owner->urgent += chore->is_urgent;
    errand_run(chore->owner->base, work, on_done, chore);
}

static void start_waiting(struct chores *chores)
{
    while (chores->running - chores->urgent < MAX_RUNNING && !STAILQ_EMPTY(&chores->waiting)) {
        struct chore *chore = STAILQ_FIRST(&chores->waiting);
        STAILQ_REMOVE_HEAD(&chores->waiting, link);
        start(chore);
    }
}

void chores_add(struct chores *chores, struct chore *chore)
{
    chore->owner = chores;
    if (chore->is_urgent)
        start(chore);
    else
        STAILQ_INSERT_TAIL(&chores->waiting, chore, link);
    start_waiting(chores);
}

void chores_finish(struct chores *chores)
{
    while (chores->running > 0)
        event_base_loop(chores->base, EVLOOP_ONCE);
}
