/* File work, which may block, on a few threads. The rest waits its turn. */
#pragma once

#include "common/process/account.h"

#include <event2/event.h>
#include <sys/queue.h>

/* Embed it, fill in the first four, and keep it in place until `done`. */
struct chore {
    /* On a thread, so it must touch nothing that the loop does. */
    bool (*work)(struct chore *chore, struct error *err);

    /* On the loop, and never from inside worker_pool_submit. `err` is NULL after a success. */
    void (*done)(struct chore *chore, const struct error *err);

    const struct account *rights; /* the work has only these; NULL for the server's */
    bool is_urgent;               /* it does not wait its turn */

    struct workers *owner;
    bool has_failed;
    struct error failure;
    STAILQ_ENTRY(chore) link;
};

struct workers {
    struct event_base *base;
    int running;
    int urgent; /* of those; they take nobody's place */
    STAILQ_HEAD(, chore) waiting;
};

void chores_init(struct workers *workers, struct event_base *base);
void worker_pool_submit(struct workers *workers, struct chore *chore);

/* Runs the loop until none is left. */
void worker_pool_drain(struct workers *workers);
