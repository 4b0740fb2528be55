/* How much memory, and how many processors, a sandbox has under its limits. */
#pragma once

#include "common/process/limits.h"

/* Returns the processor limit, rounded up, or the host's processors if there is no limit. */
int sizes_cpu_count(struct limits limits);

/* Returns the memory limit, or the host's memory if there is no limit. */
long long sizes_memory_mb(struct limits limits);

/*
 * Returns `limits`, lowered to what a client asks for. 0 asks for no change. The processors are not
 * lowered if `cgroups` cannot limit them.
 */
struct limits sizes_lower(struct limits limits, int memory_mb, int cpu_count,
                          const struct cgroup_root *cgroups);

/*
 * Returns the usual size of a tmpfs: half of the memory limit, or 1 GiB if there is none. Its files
 * count towards that limit.
 */
int sizes_usual_tmpfs_mb(struct limits limits);

/*
 * Returns the largest tmpfs for that memory limit. Killing processes frees no files, so files that
 * filled the memory would cost the sandbox its server.
 */
int sizes_max_tmpfs_mb(int memory_mb);
