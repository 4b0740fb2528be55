/*
 * The interface of the program cellrun-container (gateway/container/), which starts each sandbox
 * that needs mounts which bubblewrap cannot make, and exits with that sandbox's status.
 *
 *     cellrun-container PLAN_FD
 *
 * Descriptors from 0 up to PLAN_FD are those of the sandbox's first process. PLAN_FD holds the
 * plan, a JSON object with these members:
 *
 *     mount_point       an empty directory that every user can reach
 *     volumes           for a host template, paths to mount at PLAN_VOLUME_FORMAT; may be absent
 *
 * These three are absent if the sandbox's files are in memory:
 *
 *     directory         a path in the store's scratch directory, for the sandbox's files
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
 *     mounts            pairs of a host's path and a sandbox's path, to mount read-only unless
 *                       a third item is true
 *     hidden_paths      host paths that must appear empty in those mounts
 *     guest             the plan of the sandbox's first program; see gateway/guest/guest.h
 *     saved_files       a layer's directory, whose files the sandbox starts with; may be absent
 *     boot_id           a file to mount at SANDBOX_BOOT_ID_PATH; may be absent
 *     makes_layer       whether to leave `directory` as a layer for layer_add
 *     merges_layers     whether to copy all layers into that one, and run nothing
 */
#pragma once

#include <signal.h>

#define CONTAINER_PROGRAM "cellrun-container"

/* In `directory`, if the disk is polled: the bytes in use, as a decimal number. */
#define PLAN_USAGE_NAME "used_bytes"

/* Takes `mount_point`, and the index of a volume. */
#define PLAN_VOLUME_FORMAT "%s/volume-%zu"

/* Under gVisor, this directory in `mount_point` is the sandbox's IMAGE_RUN_PATH. */
#define PLAN_RUN_NAME "run"

enum {
    /* The program dies of this signal if it has ended the sandbox for passing `disk_mb`. */
    PLAN_DISK_FULL_SIGNAL = SIGUSR1
};
