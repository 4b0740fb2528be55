/*
 * Runs blocking work on worker threads, and reports each result on the event loop. A program has
 * one pool, with a fixed number of workers. A worker's thread starts when it is first needed, so
 * a server that never blocks pays for none. Call these functions from the loop's thread only.
 */
#pragma once

#include "common/process/account.h"

#include <event2/event.h>
#include <sys/queue.h>

/* Each queue has workers of its own, so that work of one kind cannot hold up another kind. */
enum work_queue_name {
    WORK_QUEUE_FILES,     /* the default: file calls, which may block for any length of time */
    WORK_QUEUE_WATCHES,   /* reading inotify, whose own queue overflows if that is late */
    WORK_QUEUE_PROCESSES, /* signals and cgroups, which kernels and timeouts wait for */
    WORK_QUEUE_COUNT,
};

/* One piece of work. Embed it in your own struct, and keep it in place until `done` is called. */
struct work {
    /* Runs on a worker's thread, so it must not touch anything that the loop uses meanwhile. */
    bool (*run)(struct work *work, struct error *err);

    /* Runs on the loop, never inside worker_pool_submit. `err` is NULL if `run` succeeded. */
    void (*done)(struct work *work, const struct error *err);

    /* `run` has the rights of this account and no others. NULL means the process's own rights. */
    const struct account *account;

    enum work_queue_name queue;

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
