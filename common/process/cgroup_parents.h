/* Finds where this process is in the cgroup tree, and where it may make cgroups of its own. */
#pragma once

#include "common/process/cgroup.h"

/*
 * For each controller, the directory in which this process may make cgroups, or NULL if there is
 * none. Several controllers may share a directory; on v2 they all do.
 */
struct cgroup_parents {
    bool is_v2;
    char *paths[CONTROLLER_COUNT];

    /* This process's cgroup for the memory controller, writable or not, and its mount point. */
    char *own_memory; /* NULL if it is not mounted */
    char *memory_mount;
};

/*
 * Finds the parents under `root`, where cgroups are mounted. `membership` is the text of
 * /proc/self/cgroup. On v2, this also prepares the parent, as cgroup_v2.h describes.
 */
struct cgroup_parents cgroup_find_parents(const char *root, const char *membership);
void cgroup_parents_free(struct cgroup_parents *parents);

/* Returns a sentence that tells whoever runs this process how to get the parents that it lacks. */
const char *cgroup_parents_advice(const struct cgroup_parents *parents);
