/*
 * Runs blocking work on worker threads, and reports each result on the event loop. A program has
 * one pool, with a fixed number of workers. A worker's thread starts when it is first needed, so
 * a server that never blocks pays for none. Call these functions from the loop's thread only.
 */
#pragma once

#include "common/process/account.h"

#include <event2/event.h>
#include <sys/queue.h>

/* One piece of work. Embed it in your own struct, and keep it in place until `done` is called. */
struct work {
    /* Runs on a worker's thread, so it must not touch anything that the loop uses meanwhile. */
    bool (*run)(struct work *work, struct error *err);

    /* Runs on the loop, never inside worker_pool_submit. `err` is NULL if `run` succeeded. */
    void (*done)(struct work *work, const struct error *err);

    /* `run` has the rights of this account and no others. NULL means the process's own rights. */
    const struct account *account;

    /*
     * Urgent work has its own few workers, so slow file work cannot hold it up. Keep it short,
     * because other urgent work waits while they are all busy.
     */
    bool is_urgent;

    /* Private to the pool. */
    bool has_failed;
    struct error failure;
    STAILQ_ENTRY(work) link;
};

struct worker_pool;

/* Borrows `base`. */
struct worker_pool *worker_pool_new(struct event_base *base);

/* Finishes all work, as worker_pool_drain does, and then stops the workers. */
void worker_pool_free(struct worker_pool *pool);

/* Queues the work. If the system refuses even one thread, `run` is called before this returns. */
void worker_pool_submit(struct worker_pool *pool, struct work *work);

/* Runs the event loop until all work is done, including any that a `done` submits. */
void worker_pool_drain(struct worker_pool *pool);
