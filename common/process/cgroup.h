/* The cgroup file system, in both its versions. Keeps no state, so any thread may call it. */
#pragma once

#include "support/error.h"

#include <sys/types.h>

enum controller {
    CONTROLLER_NONE, /* only holds processes together */
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_COUNT,
};

/* Where we may make cgroups for each controller; NULL where we may not. Several may be alike. */
struct cgroup_parents {
    bool is_v2;
    char *paths[CONTROLLER_COUNT];
};

/*
 * Looks under `root`, for the process whose /proc/PID/cgroup is `membership`. In version 2 it may
 * move this process into a leaf, so call it before there are children.
 */
struct cgroup_parents cgroup_find_parents(const char *root, const char *membership);
void cgroup_parents_free(struct cgroup_parents *homes);

/* Makes the cgroup if need be. `amount` is in bytes, tasks or processors. */
MUST_USE bool cgroup_make(const char *path, bool is_v2, enum controller controller, double amount,
                          struct error *err);

MUST_USE bool cgroup_join(const char *path, pid_t pid, struct error *err);

/* How many of its processes have been killed for want of memory. */
long cgroup_oom_kills(const char *path, bool is_v2);

/* Kills what is in it. True once it is gone; until then, call it again. */
bool cgroup_remove(const char *path);

/* The same for all that `server` has made in `home` for others. */
bool cgroup_remove_all(const char *home, pid_t server);

/* A name for one of ours. Those of servers that were killed are removed by cgroup_find_parents. */
char *cgroup_name(unsigned long serial);
