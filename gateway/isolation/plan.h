/*
 * The interface of the program cellrun-container (gateway/container/), which starts each sandbox
 * whose files are on disk, and exits with that sandbox's status.
 *
 *     cellrun-container PLAN_FD
 *
 * Descriptors from 0 up to PLAN_FD are those of the sandbox's first process. PLAN_FD holds the
 * plan, a JSON object with these members:
 *
 *     directory         a path in the store's scratch directory, for the sandbox's files
 *     mount_point       an empty directory that every user can reach
 *     disk_mb           the limit on the files
 *     has_loop_device   whether a file system of that size enforces the limit; if not, polling does
 *
 * For a host template, `bubblewrap` is an object:
 *
 *     command           bwrap and its arguments, without a mount for the root
 *     account           the user to run it as; may be absent
 *     user_namespace    the descriptor, after PLAN_FD, of the user namespace to run it in; or 0
 *
 * For an image, `image` is an object:
 *
 *     layers_directory  the store's
 *     layers            their ids, the topmost first
 *     programs          where the layer of cellrun's programs is, or is to be made
 *     python            the host's Python, for that layer
 *     runtime           the path of the OCI runtime
 *     is_gvisor
 *     shm_mb            the size of /dev/shm
 *     mounts            pairs of a host's path and a sandbox's path, to mount read-only
 *     hidden_paths      host paths that must appear empty in those mounts
 *     guest             the plan of the sandbox's first program; see gateway/guest/guest.h
 *     makes_layer       whether to leave `directory` as a layer for layer_add
 *     merges_layers     whether to copy all layers into that one, and run nothing
 */
#pragma once

#include <signal.h>

#define CONTAINER_PROGRAM "cellrun-container"

/* In `directory`, if the disk is polled: the bytes in use, as a decimal number. */
#define PLAN_USAGE_NAME "used_bytes"

/* Under gVisor, this directory in `mount_point` is the sandbox's IMAGE_RUN_PATH. */
#define PLAN_RUN_NAME "run"

enum {
    /* The program dies of this signal if it has ended the sandbox for passing `disk_mb`. */
    PLAN_DISK_FULL_SIGNAL = SIGUSR1
};
