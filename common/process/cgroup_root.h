/*
 * The part of the cgroup tree in which this process may make cgroups. A program finds it once, and
 * all its limiters (limits.h) share it. A controller that is not mounted or not writable is simply
 * absent, so this works for any user on any host.
 */
#pragma once

#include "common/process/cgroup_parents.h"
#include "common/process/worker_pool.h"

#include <stdint.h>

#define DEFAULT_CGROUP_ROOT "/sys/fs/cgroup"

/* Only cgroup_root.c and limits.c may change the fields. */
struct cgroup_root {
    struct event_base *base;
    struct worker_pool *workers;
    struct cgroup_parents parents;
    uint64_t owner;                 /* this process's id, as cgroup_owner.h describes */
    int lock_fds[CONTROLLER_COUNT]; /* one for each distinct parent; the rest are -1 */
    char *pin;                      /* the cgroup of cgroup_v2_pin_controllers, or NULL */
    unsigned long last_serial;      /* the number in the name of the newest cgroup */
    int limiter_count; /* includes freed limiters whose cgroups are still being removed */
};

/* A cgroup cannot be removed until its killed members have exited, so removal is retried. */
enum {
    CGROUP_REMOVE_RETRY_MS = 5,
    CGROUP_REMOVE_ATTEMPTS = 400,
};

/*
 * Finds this process's writable cgroups under `path`, where the cgroup file system is mounted.
 * Removes the empty cgroups that dead cellrun processes have left there. Borrows `base` and
 * `workers`. On cgroup v2, this may move all processes of the caller's cgroup into a leaf.
 */
struct cgroup_root *cgroup_root_new(struct event_base *base, struct worker_pool *workers,
                                    const char *path);

/*
 * Runs the event loop until the cgroups of all limiters have been removed, and then frees the root.
 * All limiters must have been passed to limiter_free first.
 */
void cgroup_root_free(struct cgroup_root *root);

bool cgroup_root_has_controller(const struct cgroup_root *root, enum controller controller);

/* Returns a sentence, without its full stop, that tells the user how to get missing controllers. */
const char *cgroup_root_advice(const struct cgroup_root *root);

/*
 * Removes the cgroups that the root's dead owner left behind, and kills their members. It blocks,
 * and is meant for the janitor process (janitor.h), which has a copy of the root.
 */
void cgroup_root_remove_leftovers(const struct cgroup_root *root);
