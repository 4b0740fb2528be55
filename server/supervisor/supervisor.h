/* What all supervised kernels share. */
#pragma once

#include "common/process/account.h"
#include "common/process/limits.h"
#include "common/process/reaper.h"
#include "common/process/tail.h"
#include "protocol/kernelspec.h"

#include <sys/resource.h>

struct supervisor_settings {
    const char *cgroup_root;
    const struct account *account; /* whom kernels run as; may be NULL */
    int interrupt_grace_ms;
    const struct list *variables; /* for every kernel; may be NULL */
};

#define SUPERVISOR_DEFAULTS ((struct supervisor_settings){DEFAULT_CGROUP_ROOT, NULL, 5000, NULL})

struct supervisor {
    struct supervisor_settings settings;
    struct cgroup_root *cgroup_root;
    struct event_base *base;
    struct reaper *reaper;
    struct worker_pool *workers;
    void *zmq;
    struct rlimit kernel_descriptor_limit;
};

/* Borrows base and what the settings point to. Raises this process's limit on descriptors, since
 * each kernel takes about ten. */
MUST_USE bool supervisor_init(struct supervisor *supervisor, struct event_base *base,
                              struct supervisor_settings settings, struct error *err);

/* ZeroMQ would find out only later, as it connects, and would tell nobody. */
MUST_USE bool supervisor_check_descriptors(struct error *err);

/* Borrowed for the call. */
struct launch {
    const struct kernelspec *spec;
    const char *connection_file;
    const char *cwd;
    int input_fd;              /* as in struct spawn_plan */
    struct tail **stdout_tail; /* gives descriptor 1 a pipe of its own; may be NULL */
};

/* Starts a kernelspec's program. The caller frees the tails, also on failure. */
MUST_USE bool supervisor_launch(const struct supervisor *supervisor, struct launch launch,
                                pid_t *pid, struct tail **tail, struct error *err);

/* After the last kernel is freed. Kills whatever processes the kernels left. */
void supervisor_release(struct supervisor *supervisor);
