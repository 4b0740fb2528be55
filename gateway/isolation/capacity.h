/* Estimates how many sandboxes the host can hold, for the default of --max-sandboxes. */
#pragma once

#include "common/process/cgroup_root.h"

/* Returns how many idle sandboxes fit in the gateway's memory and descriptors, but at least 128. */
int capacity_of_host(const struct cgroup_root *cgroups);
