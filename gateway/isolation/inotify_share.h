/*
 * Gives each sandbox a share of the host's inotify instances and watches. Linux counts both for
 * each user, and all sandboxes are one user, so without a share one sandbox could take them all.
 * The share is a limit of the sandbox's user namespace, which nothing in the sandbox can raise.
 */
#pragma once

#include "support/error.h"

#include <sys/types.h>

/* A limit of 0 is not applied. */
struct inotify_share {
    long instances;
    long watches;
};

/* Divides the host's limits among that many sandboxes. */
struct inotify_share inotify_share_of_host(int max_sandboxes);

/*
 * Forks a child that applies the share to the user namespace of the process `pid`, since a process
 * with threads cannot enter a user namespace. The child exits with 0, or with a failure's errno.
 */
MUST_USE bool inotify_share_apply(struct inotify_share share, pid_t pid, pid_t *child,
                                  struct error *err);
