/*
 * Makes, joins and removes cgroups, on cgroup v1 and v2. These functions keep no state, so any
 * thread may call them. Most code wants limits.h instead.
 */
#pragma once

#include "support/error.h"

#include <sys/types.h>

enum controller {
    CONTROLLER_NONE, /* limits nothing; the cgroup only groups processes */
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_COUNT,
};

/*
 * For each controller, the directory in which this process may make cgroups, or NULL if there is
 * none. Several controllers may share a directory; on v2 they all do.
 */
struct cgroup_parents {
    bool is_v2;
    char *paths[CONTROLLER_COUNT];
};

/*
 * Finds the parents under `root`, where cgroups are mounted. `membership` is the text of
 * /proc/self/cgroup.
 *
 * On v2 this may move the calling process into a leaf cgroup, so call it before starting any child.
 */
struct cgroup_parents cgroup_find_parents(const char *root, const char *membership);
void cgroup_parents_free(struct cgroup_parents *parents);

/* Makes the cgroup unless it exists, and sets its limit: `amount` bytes, tasks or processors. */
MUST_USE bool cgroup_make(const char *path, bool is_v2, enum controller controller, double amount,
                          struct error *err);

/* Moves a process into the cgroup. A process that has already exited is not an error. */
MUST_USE bool cgroup_join(const char *path, pid_t pid, struct error *err);

/* Returns how many of the cgroup's processes the OOM killer has killed. */
long cgroup_oom_kills(const char *path, bool is_v2);

/*
 * Removes the cgroup, and returns true. If it still has members, kills them and returns false; call
 * again when they have had time to exit.
 */
bool cgroup_remove(const char *path);
