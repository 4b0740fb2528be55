#include "common/process/cgroup.h"

#include "common/process/cgroup_file.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/system.h"

#include <signal.h>
#include <sys/stat.h>

enum {
    CPU_PERIOD_US = 100000 /* the default in both versions */
};

static const char *const controller_names[CONTROLLER_COUNT] = {"pids", "memory", "pids", "cpu"};

static bool is_writable_cgroup(const char *directory)
{
    AUTO(freep) char *members = text_format("%s/cgroup.procs", directory);
    return access(members, W_OK) == 0 && access(directory, W_OK) == 0;
}

/*
 * Returns the directory of this process's cgroup for `controller`, or NULL unless it is writable.
 * `membership` is the text of /proc/self/cgroup, whose lines read "ID:CONTROLLERS:PATH". On v2,
 * CONTROLLERS is empty.
 */
static char *find_parent(const char *mount, const char *membership, const char *controller)
{
    AUTO(freep) char *copy = text_copy(membership);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL;) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line == NULL || !cgroup_list_has(controllers, controller))
            continue;

        /* A container may have its own cgroup mounted as the root, under the host's name for it. */
        AUTO(freep) char *path = text_format("%s%s", mount, line);
        const char *parent = access(path, F_OK) == 0 ? path : mount;
        return is_writable_cgroup(parent) ? text_copy(parent) : NULL;
    }
    return NULL;
}

static bool is_enabled_for_children(const char *parent, enum controller controller)
{
    AUTO(freep) char *enabled = cgroup_file_read(parent, "cgroup.subtree_control");
    return cgroup_list_has(enabled, controller_names[controller]);
}

/*
 * Enables the v2 controllers for the children of `parent`, if this process is its only member. The
 * process first moves into a leaf, because a cgroup that has members cannot enable controllers.
 */
static void enable_controllers(const char *parent)
{
    AUTO(freep) char *members = cgroup_file_read(parent, "cgroup.procs");
    AUTO(freep) char *only_us = text_format("%d\n", getpid());
    AUTO(freep) char *leaf = text_format("%s/cellrun-leaf", parent);
    if (strcmp(members, only_us) != 0)
        return;
    if (mkdir(leaf, 0755) < 0 || !cgroup_file_write(leaf, "cgroup.procs", "0"))
        return;
    for (enum controller controller = CONTROLLER_MEMORY; controller < CONTROLLER_COUNT;
         controller++)
        cgroup_file_write(parent, "cgroup.subtree_control", "+%s", controller_names[controller]);
}

struct cgroup_parents cgroup_find_parents(const char *root, const char *membership)
{
    AUTO(freep) char *marker = text_format("%s/cgroup.controllers", root);
    struct cgroup_parents parents = {.is_v2 = access(marker, F_OK) == 0};
    AUTO(freep) char *unified = parents.is_v2 ? find_parent(root, membership, "") : NULL;
    if (unified != NULL)
        enable_controllers(unified);

    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        AUTO(freep) char *mount = text_format("%s/%s", root, controller_names[controller]);
        if (!parents.is_v2)
            parents.paths[controller] =
                find_parent(mount, membership, controller_names[controller]);
        else if (unified &&
                 (controller == CONTROLLER_NONE || is_enabled_for_children(unified, controller)))
            parents.paths[controller] = text_copy(unified);
    }
    return parents;
}

void cgroup_parents_free(struct cgroup_parents *parents)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        free(parents->paths[i]);
}

static bool limit_memory(const char *path, bool is_v2, double bytes)
{
    if (!cgroup_file_write(path, is_v2 ? "memory.max" : "memory.limit_in_bytes", "%.0f", bytes))
        return false;

    /*
     * Limit swap too, or processes would be swapped out rather than killed. Failure is ignored,
     * because Linux lacks these files when swap accounting is off.
     */
    cgroup_file_write(path, is_v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes", "%.0f",
                      is_v2 ? 0 : bytes);
    return true;
}

static bool set_limit(const char *path, bool is_v2, enum controller controller, double amount)
{
    switch (controller) {
    case CONTROLLER_MEMORY:
        return limit_memory(path, is_v2, amount);
    case CONTROLLER_PIDS:
        return cgroup_file_write(path, "pids.max", "%.0f", amount);
    case CONTROLLER_CPU:
        return cgroup_file_write(path, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", "%.0f",
                                 amount * CPU_PERIOD_US);
    default:
        return true;
    }
}

bool cgroup_make(const char *path, bool is_v2, enum controller controller, double amount,
                 struct error *err)
{
    bool exists = mkdir(path, 0755) == 0 || errno == EEXIST;
    if (!exists || !set_limit(path, is_v2, controller, amount))
        return error_errno(err, "cannot set up the cgroup %s", path);
    return true;
}

bool cgroup_join(const char *path, pid_t pid, struct error *err)
{
    if (!cgroup_file_write(path, "cgroup.procs", "%d", pid) && errno != ESRCH)
        return error_errno(err, "cannot move a process into %s", path);
    return true;
}

long cgroup_oom_kills(const char *path, bool is_v2)
{
    AUTO(freep)
    char *events = cgroup_file_read(path, is_v2 ? "memory.events" : "memory.oom_control");
    return (long)system_labelled_number(events, "oom_kill ");
}

bool cgroup_remove(const char *path)
{
    if (rmdir(path) == 0 || errno == ENOENT)
        return true;
    if (cgroup_file_write(path, "cgroup.kill", "1"))
        return false;

    cgroup_file_write(path, "pids.max", "0"); /* keeps members from forking as we kill them */
    AUTO(freep) char *members = text_format("%s/cgroup.procs", path);
    processes_signal((struct process_set){.pid_file = members}, SIGKILL);
    return false;
}
