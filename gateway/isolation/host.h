/*
 * What all sandboxes share on the host: a private directory, the user whom they run as, cgroups,
 * and a janitor who removes it all however the gateway ends.
 */
#pragma once

#include "common/process/account.h"
#include "common/process/limits.h"
#include "common/process/process_tree.h"
#include "common/process/reaper.h"
#include "support/buffer.h"

#include <sys/resource.h>

struct premises {
    struct event_base *base;       /* borrowed */
    const struct account *account; /* borrowed; never root */
    int max_upload_mb;

    struct reaper *reaper;
    struct worker_pool *workers;
    struct cgroup_root *cgroup_root;
    struct process_trees process_trees;
    struct rlimit descriptor_limit; /* the one that the gateway started with */
    char *directory;
    int sockets_fd; /* a directory that no sandbox sees */
    struct buffer filter;
    char *bubblewrap;
    char *slirp;            /* NULL if sandboxes have no network */
    const char *no_network; /* and then this says why */

    /* Private. */
    pid_t gateway;
    bool has_stage;
    int staged;
};

/* Fill in the first three. Call it before there are threads or children. */
MUST_USE bool premises_open(struct premises *premises, const char *cgroup_path, struct error *err);

/* After the last sandbox has ended, and also after a failure to open. */
void premises_close(struct premises *premises);

/*
 * A path by which bubblewrap, as the sandboxes' user, can reach `path` even if that lies in a
 * directory of root's. The caller frees it.
 */
MUST_USE bool premises_share(struct premises *premises, const char *path, char **reachable,
                             struct error *err);
