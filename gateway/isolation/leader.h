/*
 * Starts the first process of a container's tree: bwrap, or cellrun-container. Private to
 * container.c.
 */
#pragma once

#include "gateway/isolation/container.h"

/* leader_spawn borrows all of it only for the call. */
struct leader {
    struct container_spec spec;
    const struct host *host;
    struct process_tree *tree;
    const struct sandbox_memory *memory; /* may be NULL */
    int handshake_fd;                    /* becomes the init process's descriptor 0 */
    int output_fd;
};

MUST_USE bool leader_spawn(const struct leader *leader, pid_t *pid, struct error *err);
