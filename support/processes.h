/* Finds, measures and signals other processes, through /proc. Any thread may call these. */
#pragma once

#include "support/buffer.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct usage {
    double cpu_seconds; /* includes the time of children that have been reaped */
    long resident_bytes;
};

struct process_status {
    char state; /* the letter in /proc/PID/stat, such as R; 0 if there is no such process */
    pid_t parent;
    struct usage usage;
};

/* Reads /proc/PID/stat. `pid` may also be the id of a thread. */
struct process_status processes_status(pid_t pid);

/* Calls `visit` for every process in /proc. */
void processes_each(void (*visit)(pid_t pid, void *arg), void *arg);

/* Appends the pid_t of `root` and of each of its descendants, each parent before its children. */
void processes_list_tree(pid_t root, struct buffer *pids);

/* Adds up the usage of all processes in the session that `leader` leads. */
struct usage processes_session_usage(pid_t leader);

/* Adds up the usage of all sessions whose leader is a child of this process. */
struct usage processes_children_usage(void);

/* Adds up the usage of all processes in the network namespace that `member` is in. */
struct usage processes_namespace_usage(pid_t member);

/*
 * These two signal one process or one process group, and return true if the signal was sent. Use
 * them instead of kill(), for which an unset id of 0 or -1 means our own group or every process.
 * These send nothing for such an id.
 */
bool processes_signal_one(pid_t pid, int signal_number);
bool processes_signal_group(pid_t group, int signal_number);

/* Selects processes, by either a predicate or a file. It never selects the calling process. */
struct process_set {
    bool (*includes)(pid_t pid, const void *arg); /* is asked about every process in /proc */
    const void *arg;
    bool has_descendants; /* also selects the descendants of what `includes` accepts */
    const char *pid_file; /* or else: a file that lists the pids, such as cgroup.procs */
};

/*
 * Sends a signal to every process in the set, and returns true if there was any that we may signal.
 * SIGKILL also reaches the children that they fork meanwhile, and the rest of their process groups,
 * unless the caller is in that group. This never waits for a process, and reads /proc only a few
 * times, so an event loop may call it.
 */
bool processes_signal(struct process_set set, int signal_number);

/* Calls processes_signal for all descendants of the calling process. */
bool processes_signal_descendants(int signal_number);

/*
 * Signals every process in the session of `leader`, which may be the caller. Signalling its process
 * group would not be enough, since shells with job control and `timeout` start new groups. If
 * `leader` leads no group, it gets the signal alone.
 */
void processes_signal_session(pid_t leader, int signal_number);

/* How a process ended. */
struct exit_status {
    int signal; /* the signal that killed it, or 0 if it exited */
    int status; /* what it passed to exit() */
};

/* Converts the result of waitid(). */
struct exit_status exit_status_from_siginfo(const siginfo_t *info);

/* Returns the status as a shell gives it: for a signal, 128 plus its number. */
static inline int exit_status_as_shell(struct exit_status exit_status)
{
    return exit_status.signal != 0 ? 128 + exit_status.signal : exit_status.status;
}

/* Returns a phrase such as "exited with status 3". The caller frees it. */
char *exit_status_describe(struct exit_status exit_status);
