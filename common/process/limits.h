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

static inline bool limits_take_cpus(double cpus)
{
    return cpus == 0 || (cpus >= 0.01 && cpus <= 1024);
}

static inline bool limits_any(struct limits limits)
{
    return limits.memory_mb > 0 || limits.processes > 0 || limits.cpus > 0;
}

#define DEFAULT_CGROUP_ROOT "/sys/fs/cgroup"

/* What all enclosures share. */
struct grounds;

/* Borrows base. Call it before there are children. */
struct grounds *grounds_new(struct event_base *base, const char *cgroup_root);

/* After every enclosure_free. Runs the loop until their cgroups are gone. */
void grounds_free(struct grounds *grounds);

/* For a janitor: removes the cgroups that `server` has left, with what is in them. It blocks. */
void grounds_sweep(const struct grounds *grounds, pid_t server);

bool grounds_have(const struct grounds *grounds, enum controller controller);

/* A limit that cannot be enforced here is ERROR_INVALID. */
MUST_USE bool grounds_check(const struct grounds *grounds, struct limits limits, struct error *err);

struct enclosure;

struct enclosure *enclosure_new(struct grounds *grounds);

/* Kills what is in it, and calls nobody any more. Takes NULL too. */
void enclosure_free(struct enclosure *enclosure);

/* `err` is NULL unless a limit could not be set. */
typedef void enclosure_admitted(void *arg, const struct error *err);

/*
 * Takes in the session of `leader`, and makes it the system's first choice when memory is short.
 * That takes some milliseconds, during which there must be no second call.
 */
void enclosure_admit(struct enclosure *enclosure, pid_t leader, struct limits limits,
                     enclosure_admitted *admitted, void *arg);

/* Whether its limit on memory has cost a process its life since the last call. */
bool enclosure_take_oom_kill(struct enclosure *enclosure);
