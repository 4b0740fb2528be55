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
    CONTROLLER_FREEZER, /* always of v2, where every cgroup can be frozen; see cgroup_parents.c */
    CONTROLLER_COUNT,
};

/* Returns Linux's name for the controller. On v1, CONTROLLER_NONE uses the pids hierarchy. */
const char *cgroup_controller_name(enum controller controller);

/* Returns true if this process may make cgroups below `path`, and move processes among them. */
bool cgroup_is_writable(const char *path);

/* Makes the cgroup, with no limit, unless it exists. On failure, errno says why. */
bool cgroup_make_directory(const char *path);

/* Makes the cgroup unless it exists, and sets its limit: `amount` bytes, tasks or processors. */
MUST_USE bool cgroup_make(const char *path, bool is_v2, enum controller controller, double amount,
                          struct error *err);

/* Moves a process into the cgroup. A process that has already exited is not an error. */
MUST_USE bool cgroup_join(const char *path, pid_t pid, struct error *err);

/*
 * Returns a descriptor through which a process with one thread can move itself into the cgroup, by
 * writing "0". On v1, that is much quicker than cgroup_join. On failure, -1 with errno set.
 */
int cgroup_open_members(const char *path, bool is_v2);

/* Returns the cgroup's own limit in bytes, or 0 if it has none. */
long long cgroup_memory_limit(const char *path, bool is_v2);

/* Returns the bytes that the cgroup uses, less the caches that Linux would drop to make room. */
long long cgroup_memory_needed(const char *path, bool is_v2);

/* Returns how many of the cgroup's processes the OOM killer has killed. */
long cgroup_oom_kills(const char *path, bool is_v2);

/* The same count, for reading often. The first returns a descriptor for the second, or -1. */
int cgroup_open_oom_counter(const char *path, bool is_v2);
long cgroup_read_oom_counter(int fd);

/*
 * Removes the cgroup and those below it, and returns true. If they still have members, kills those
 * and returns false; call again when they have had time to exit.
 */
bool cgroup_remove(const char *path);
