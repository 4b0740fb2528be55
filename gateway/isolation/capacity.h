/* Estimates how many sandboxes the host can hold, for the default of --max-sandboxes. */
#pragma once

#include "common/process/cgroup_root.h"

/* Returns how many idle sandboxes fit in the gateway's memory and descriptors, but at least 128. */
int capacity_of_host(const struct cgroup_root *cgroups);

/* Returns true if less than a tenth of the host's memory, or of the gateway's cgroup's, is left. */
bool capacity_is_memory_short(const struct cgroup_root *cgroups);
