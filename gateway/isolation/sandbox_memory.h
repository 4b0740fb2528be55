/* Shows a sandbox its memory limit and its OOM kills, and reports those kills in the gateway's log.
 */
#pragma once

#include "common/process/limits.h"
#include "support/buffer.h"

struct sandbox_memory;

/*
 * Adds to `bwrap_options` a read-only mount of the memory cgroup that `limiter` has made, at the
 * place where a container has its own. Then watches that cgroup. Borrows `root`. Returns NULL, and
 * does neither, if the sandbox has no such cgroup.
 */
struct sandbox_memory *sandbox_memory_new(const struct cgroup_root *root,
                                          const struct limiter *limiter, const char *sandbox_id,
                                          struct list *bwrap_options);

/* Logs any kills that are not logged yet. Call it before freeing the limiter. Accepts NULL. */
void sandbox_memory_free(struct sandbox_memory *memory);
