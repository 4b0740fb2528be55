/*
 * The resources on the host machine that all of a gateway's sandboxes share: a private temporary
 * directory, the user that sandboxes run as, the cgroups and the seccomp filter. A janitor process
 * removes the directory and the cgroups when the gateway ends, even if the gateway is killed.
 *
 * The gateway's main() opens one host, and lends it to the code that prepares templates and starts
 * sandboxes.
 */
#pragma once

#include "common/process/account.h"
#include "common/process/limits.h"
#include "common/process/process_tree.h"
#include "common/process/reaper.h"
#include "gateway/isolation/inotify_share.h"
#include "gateway/isolation/sandbox_memory.h"
#include "support/buffer.h"
#include "support/list.h"

#include <sys/resource.h>

/* host_open fills this in, and it must then stay at the same address. */
struct host {
    struct event_base *base;       /* borrowed */
    const struct account *account; /* borrowed; the user that sandboxes run as, never root */

    struct reaper *reaper;
    struct worker_pool *workers;
    struct cgroup_root *cgroup_root;
    struct sandbox_memory_monitor *memory_monitor;
    struct process_trees process_trees; /* one for each sandbox, which ends with the gateway */
    struct rlimit descriptor_limit;     /* the gateway's limit before it was raised */
    char *directory;                    /* the private temporary directory */
    int sockets_fd;                     /* the directory of the sandboxes' sockets; none sees it */
    struct buffer seccomp_program;      /* in BPF */
    char *bwrap_path;
    struct inotify_share inotify_share; /* each sandbox's; set by the caller of host_open */

    struct list logged_warnings; /* so that one that holds for several templates is logged once */

    /* Private to host.c. */
    int janitor_fd;
    bool has_bind_directory;
    struct list bound_paths; /* the real path of each bind mount's source, by the mount's number */
};

/*
 * Sets up a zeroed host. `cgroup_path` is where the cgroup file system is mounted. Call this before
 * the process has threads or children, because it forks, and may change the process's cgroup and
 * mount namespace. It fails if a program that sandboxes need is missing. Call host_close after a
 * failure too.
 */
MUST_USE bool host_open(struct host *host, struct event_base *base, const struct account *account,
                        const char *cgroup_path, struct error *err);

/* Frees the host, and waits for the janitor to clean up. Call it once every sandbox is freed. */
void host_close(struct host *host);

/* Returns the path of the socket `name`, which works in this process only. The caller frees it. */
char *host_socket_path(const struct host *host, const char *name);

/* Returns a socket that listens at host_socket_path, or -1 with errno set. */
int host_listen(const struct host *host, const char *name);

/*
 * Makes a file or directory of the host available as the source of a sandbox's bind mount. Sets
 * *source, which the caller frees, to the path to give to bubblewrap. That path differs from `path`
 * if the gateway is root: bubblewrap runs as the sandboxes' user, who may not be allowed to enter
 * the directories above `path`.
 *
 * Logs a warning if that user cannot read the file or directory itself. Fails with ERROR_INVALID if
 * `path` contains the gateway's private directory.
 */
MUST_USE bool host_share_path(struct host *host, const char *path, char **source,
                              struct error *err);

/*
 * Makes each source from host_share_path lead to what is at its path now, in case the host has
 * replaced that file or directory. Sandboxes that have started keep what they have mounted.
 */
MUST_USE bool host_refresh_shared_paths(const struct host *host, struct error *err);
