/*
 * The settings and resources that all supervised kernels (kernel.h) share: the event loop, the
 * ZeroMQ context, the reaper of child processes, the worker threads and the cgroup root. A program
 * sets up one struct supervisor at its start, and passes it to everything that starts kernels.
 */
#pragma once

#include "common/process/account.h"
#include "common/process/limits.h"
#include "common/process/oom_monitor.h"
#include "common/process/reaper.h"
#include "common/process/tail.h"
#include "protocol/kernelspec.h"

#include <sys/resource.h>

struct supervisor_settings {
    int max_kernels;               /* the most that will exist at once; 0 if that is not known */
    const char *cgroup_root;       /* the path that is passed to cgroup_root_new */
    const struct account *account; /* the user that kernels run as, or NULL for the server's user */
    int interrupt_grace_ms;        /* a kernel that ignores interrupts for this long is killed */
    const struct list *variables;  /* NAME=value for every kernel's environment; may be NULL */
};

#define SUPERVISOR_DEFAULTS                                                                        \
    ((struct supervisor_settings){.cgroup_root = DEFAULT_CGROUP_ROOT, .interrupt_grace_ms = 5000})

struct supervisor {
    struct supervisor_settings settings;
    struct cgroup_root *cgroup_root;
    struct oom_monitor *oom_monitor;
    struct event_base *base;
    struct reaper *reaper;
    struct worker_pool *workers;
    void *zmq;                             /* the ZeroMQ context */
    struct rlimit kernel_descriptor_limit; /* RLIMIT_NOFILE before supervisor_init raised it */
};

/*
 * Sets up *supervisor, which borrows `base` and everything that `settings` points to. Also raises
 * this process's limit on open descriptors, because each kernel takes about ten.
 */
MUST_USE bool supervisor_init(struct supervisor *supervisor, struct event_base *base,
                              struct supervisor_settings settings, struct error *err);

/* Kills any processes that the kernels left behind. Call this after freeing the last kernel. */
void supervisor_release(struct supervisor *supervisor);

/*
 * Fails if this process has too few free descriptors for another kernel. Call this before creating
 * sockets: ZeroMQ would run out only later, while it connects, and would not report the error.
 */
MUST_USE bool supervisor_check_descriptors(struct error *err);

/*
 * Appends the variables that a kernel in `cwd` gets on top of our environment, as NAME=value. If a
 * name appears twice, the later entry wins.
 */
void supervisor_add_variables(const struct supervisor *supervisor, const char *cwd,
                              struct list *variables);

/* Describes a process for supervisor_launch, which borrows the pointers only during the call. */
struct launch_options {
    const struct kernelspec *spec;
    const char *connection_file; /* replaces {connection_file} in the spec's command */
    const char *cwd;
    int input_fd; /* becomes the process's stdin; STDIN_FILENO stands for /dev/null */

    /* Receives a separate pipe for the process's stdout. If NULL, stdout shares stderr's pipe. */
    struct tail **stdout_tail;
};

/*
 * Starts a kernelspec's program, as the user and with the environment that kernels get. Sets
 * *stderr_tail to the pipe that collects the program's stderr. The caller frees that tail and the
 * one in `options`, even if this function fails.
 */
MUST_USE bool supervisor_launch(const struct supervisor *supervisor, struct launch_options options,
                                pid_t *pid, struct tail **stderr_tail, struct error *err);
