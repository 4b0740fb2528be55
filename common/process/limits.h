/*
 * Resource limits for a session of processes, such as a kernel and all that it starts.
 *
 * A limiter puts the session in cgroups of its own, where the host lets us make them. That also
 * lets it kill processes that have left the session. Without cgroups, only memory can be limited,
 * and only for each process separately (RLIMIT_DATA).
 */
#pragma once

#include "common/process/cgroup_root.h"
#include "common/process/oom_score.h"
#include "support/packet.h"

/* In each field, 0 means no limit. */
struct limits {
    int memory_mb;
    int processes;
    double cpus;
};

/* The largest value that users may give for `memory_mb` or `processes`. */
enum {
    LIMITS_MAX_COUNT = 1000000
};

/* Describes, for error messages, the values that limits_cpus_are_valid accepts. */
#define LIMITS_CPUS_RANGE "0, or a number from 0.01 to 1024"

static inline bool limits_cpus_are_valid(double cpus)
{
    return cpus == 0 || (cpus >= 0.01 && cpus <= 1024);
}

static inline bool limits_any(struct limits limits)
{
    return limits.memory_mb > 0 || limits.processes > 0 || limits.cpus > 0;
}

/* Fails with ERROR_INVALID if one of the limits needs a controller that `root` lacks. */
MUST_USE bool limits_check_enforceable(struct limits limits, const struct cgroup_root *root,
                                       struct error *err);

struct limiter;

/*
 * Borrows `root`. The limiter holds no process until limiter_apply, which gives them `oom_score`.
 */
struct limiter *limiter_new(struct cgroup_root *root, enum oom_score oom_score);

/* Kills the processes in its cgroups and removes those. No callback follows. Accepts NULL. */
void limiter_free(struct limiter *limiter);

/*
 * Makes the cgroups that `limits` needs, as far as the host allows. This is for processes that join
 * them by themselves, in place of limiter_apply.
 */
MUST_USE bool limiter_make_cgroups(struct limiter *limiter, struct limits limits,
                                   struct error *err);

/* Adds cgroup_open_members of each cgroup to `fds`. On failure, errno says why. */
MUST_USE bool limiter_open_cgroups(const struct limiter *limiter, struct packet_fds *fds);

/* Returns the directory of the memory cgroup, or NULL if there is none. Not while applying. */
const char *limiter_memory_cgroup(const struct limiter *limiter);

/*
 * Returns a cgroup of v2 that only this limiter has, or NULL if the host allows none. It may lack
 * the limiter's processes, which the caller must then move there. Not while applying.
 */
const char *limiter_make_freezer_cgroup(struct limiter *limiter);

/* Called from the event loop. `err` is NULL unless a limit could not be set. */
typedef void limiter_applied(void *arg, const struct error *err);

/*
 * Puts the session of `leader` under the limits. That takes some milliseconds. Do not call this
 * again before `applied` has been called.
 */
void limiter_apply(struct limiter *limiter, pid_t leader, struct limits limits,
                   limiter_applied *applied, void *arg);

/* Returns true if the memory limit has killed a process since the previous call. */
bool limiter_take_oom_kill(struct limiter *limiter);
