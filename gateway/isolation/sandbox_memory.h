/*
 * Shows a sandbox its memory limit and its OOM kills, and reports those kills in the gateway's log.
 */
#pragma once

#include "common/process/limits.h"
#include "support/list.h"

/* Looks for OOM kills in all of a gateway's sandboxes, with one timer. */
struct sandbox_memory_monitor;

/* Borrows `root`. */
struct sandbox_memory_monitor *sandbox_memory_monitor_new(const struct cgroup_root *root);

/* Call this once every sandbox_memory has been freed. Accepts NULL. */
void sandbox_memory_monitor_free(struct sandbox_memory_monitor *monitor);

struct sandbox_memory;

/* Watches the memory cgroup that `limiter` has made. Returns NULL if there is no such cgroup. */
struct sandbox_memory *sandbox_memory_new(struct sandbox_memory_monitor *monitor,
                                          const struct limiter *limiter, const char *sandbox_id);

/* Returns the cgroup's directory on the host. */
const char *sandbox_memory_cgroup(const struct sandbox_memory *memory);

/* Returns the path in the sandbox at which to mount the cgroup: where a container has its own. */
const char *sandbox_memory_mount_point(const struct sandbox_memory *memory);

/* Adds bubblewrap's options for a read-only mount of the cgroup. Accepts NULL. */
void sandbox_memory_add_options(const struct sandbox_memory *memory, struct list *bwrap_options);

/* Logs any kills that are not logged yet. Call it before freeing the limiter. Accepts NULL. */
void sandbox_memory_free(struct sandbox_memory *memory);
