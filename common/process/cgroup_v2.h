/*
 * Prepares a parent for this process's cgroups on cgroup v2. There, a cgroup other than the root
 * can give controllers to its children only while it has no processes itself.
 *
 * Usually the parent is this process's own cgroup, and all of its processes move into one leaf. But
 * a unit that systemd has not delegated is left alone, and its slice is the parent: systemd could
 * start no more commands in a unit that has a leaf, and would stop the whole unit at the first OOM
 * kill below it. A unit with restrictions of its own is never left, so that those still apply.
 */
#pragma once

/*
 * Chooses the parent, and enables for its children as many of our controllers as it can. `own` is
 * this process's cgroup, at or below `mount`. The caller frees the result.
 */
char *cgroup_v2_prepare_parent(const char *mount, const char *own);

/*
 * Makes the empty cgroup `path`, which keeps the controllers of all its ancestors enabled. Whenever
 * systemd reloads, it would otherwise disable those that it does not use, and so drop our limits.
 */
void cgroup_v2_pin_controllers(const char *path);
