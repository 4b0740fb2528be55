/*
 * Gives each sandbox a share of the host's inotify instances and watches. Linux counts both for
 * each user, and all sandboxes are one user, so without a share one sandbox could take them all.
 * The share is a limit of the sandbox's user namespace, which nothing in the sandbox can raise.
 */
#pragma once

#include "support/error.h"

/* A limit of 0 is not applied. */
struct inotify_share {
    long instances;
    long watches;
};

/* Divides the host's limits among that many sandboxes. */
struct inotify_share inotify_share_of_host(int max_sandboxes);

/* Applies the share to the user namespace that `namespace_fd` refers to. */
MUST_USE bool inotify_share_apply(struct inotify_share share, int namespace_fd, struct error *err);
