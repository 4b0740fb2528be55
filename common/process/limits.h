/*
 * Holds a session's processes under limits, and ends even those that have left the session. It uses
 * cgroups where they are writable. Without them it can limit only memory, for each process alone.
 */
#pragma once

#include "common/process/cgroup.h"

#include <event2/event.h>

/* 0 is no limit. */
struct limits {
    int memory_mb;
    int processes;
    double cpus;
};

enum {
    LIMITS_MAX_COUNT = 1000000
};

#define LIMITS_CPUS_RANGE "0, or a number from 0.01 to 1024"

static inline bool limits_cpus_are_valid(double cpus)
{
    return cpus == 0 || (cpus >= 0.01 && cpus <= 1024);
}

static inline bool limits_any(struct limits limits)
{
    return limits.memory_mb > 0 || limits.processes > 0 || limits.cpus > 0;
}

#define DEFAULT_CGROUP_ROOT "/sys/fs/cgroup"

/* What all enclosures share. */
struct cgroup_root;

/* Borrows base. Call it before there are children. */
struct cgroup_root *cgroup_root_new(struct event_base *base, const char *path);

/* After every limiter_free. Runs the loop until their cgroups are gone. */
void cgroup_root_free(struct cgroup_root *cgroup_root);

/* For a janitor: removes the cgroups that `server` has left, with what is in them. It blocks. */
void cgroup_root_remove_leftovers(const struct cgroup_root *cgroup_root, pid_t server);

bool cgroup_root_has_controller(const struct cgroup_root *cgroup_root, enum controller controller);

/* A limit that cannot be enforced here is ERROR_INVALID. */
MUST_USE bool cgroup_root_check_limits(const struct cgroup_root *cgroup_root, struct limits limits,
                                       struct error *err);

struct limiter;

struct limiter *limiter_new(struct cgroup_root *cgroup_root);

/* Kills what is in it, and calls nobody any more. Takes NULL too. */
void limiter_free(struct limiter *limiter);

/* `err` is NULL unless a limit could not be set. */
typedef void limiter_applied(void *arg, const struct error *err);

/*
 * Takes in the session of `leader`, and makes it the system's first choice when memory is short.
 * That takes some milliseconds, during which there must be no second call.
 */
void limiter_apply(struct limiter *limiter, pid_t leader, struct limits limits,
                   limiter_applied *admitted, void *arg);

/* Whether its limit on memory has cost a process its life since the last call. */
bool limiter_take_oom_kill(struct limiter *limiter);
