/*
 * Notices OOM kills under the memory limit that the server shares with all user code: that of its
 * sandbox, container or service. It only reads that cgroup, and does nothing if there is no limit.
 *
 * Linux counts a cgroup's kills, but does not name the victims. So when the count rises, the
 * monitor looks in /proc for the watched session that has lost a process.
 */
#pragma once

#include "common/process/cgroup_root.h"
#include "support/processes.h"

#include <sys/queue.h>

struct oom_monitor;

/* Borrows the root's event loop. Free the monitor only after all its watches have stopped. */
struct oom_monitor *oom_monitor_new(const struct cgroup_root *root);
void oom_monitor_free(struct oom_monitor *monitor);

/* Returns a phrase such as "the sandbox's memory limit is 512 MiB". The caller frees it. */
char *oom_monitor_describe_limit(const struct oom_monitor *monitor);

/*
 * Returns false if the file `fd` is kept in memory, and `size` more bytes would bring the cgroup so
 * near its limit that a process might be killed. Any thread may call this.
 */
bool oom_monitor_file_can_grow(const struct oom_monitor *monitor, int fd, size_t size);

/* The session of one kernel or command. Embed it, zeroed, in your own struct. */
struct oom_watch {
    pid_t leader; /* the owner sets this once the process has started */

    /* Private to the monitor. */
    struct oom_monitor *monitor; /* NULL unless the watch is running */
    bool is_busy;
    bool has_lost_process;
    long child_faults; /* the page faults of the session's reaped children, when last counted */
    int64_t became_busy_at_us;
    int64_t uncounted_busy_us; /* the session's busy time since child_faults was recounted */
    LIST_ENTRY(oom_watch) link;
};

/* Starts watching. Call it before the process starts; earlier kills are then not blamed on it. */
void oom_watch_start(struct oom_watch *watch, struct oom_monitor *monitor);

/* Says whether the session is running a cell or a command. While any is, the monitor polls. */
void oom_watch_set_busy(struct oom_watch *watch, bool is_busy);

/* Says how the leader ended, and stops the watch. oom_watch_take_kill still works afterwards. */
void oom_watch_end(struct oom_watch *watch, struct exit_status exit_status);

/* Stops the watch, if it is running. */
void oom_watch_stop(struct oom_watch *watch);

/* Returns true if the OOM killer has killed a process of the session since the previous call. */
bool oom_watch_take_kill(struct oom_watch *watch);
