/*
 * The place of a sandbox's own files, and the limit on their size. The process's working directory
 * is that place, from disk_open on.
 */
#pragma once

#include "gateway/container/plan_reader.h"

#include <sys/types.h>

/* The path of that place below the plan's mount_point. */
#define DISK_NAME "disk"

/*
 * Makes the disk, and enters it. If `can_mount`, the process must have a mount namespace of its
 * own. The plan's mount_point then becomes a tmpfs, and the disk is mounted in that.
 */
MUST_USE bool disk_open(const struct plan *plan, bool can_mount, struct error *err);

/* Only makes the mount_point a tmpfs, for a sandbox that has no disk. */
MUST_USE bool disk_prepare_mount_point(const struct plan *plan, struct error *err);

/*
 * Waits for `child` to exit, and sets *status as a shell would. Returns false, having killed the
 * child, if the files pass their limit. They are measured in `namespace_fd`, as for file_tree.h.
 */
MUST_USE bool disk_supervise(const struct plan *plan, pid_t child, int namespace_fd, int *status);
