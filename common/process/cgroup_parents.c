#include "common/process/cgroup_parents.h"

#include "common/process/cgroup_file.h"
#include "common/process/cgroup_v2.h"
#include "support/memory.h"
#include "support/system.h"

#include <fnmatch.h>
#include <sys/statvfs.h>

/*
 * Returns the directory of this process's cgroup for `controller`, or NULL if there is none.
 * `membership` is the text of /proc/self/cgroup, whose lines read "ID:CONTROLLERS:PATH". On v2,
 * CONTROLLERS is empty.
 */
static char *find_own_cgroup(const char *mount, const char *membership, const char *controller)
{
    AUTO(freep) char *copy = text_copy(membership);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL;) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line == NULL || !cgroup_list_has(controllers, controller))
            continue;

        /* A container may have its own cgroup mounted as the root, under the host's name for it. */
        AUTO(freep) char *path = text_format("%s%s", mount, line);
        bool is_below_mount = strcmp(line, "/") != 0 && !text_starts_with(line, "/..");
        if (is_below_mount && cgroup_file_exists(path, "cgroup.procs"))
            return text_copy(path);
        return cgroup_file_exists(mount, "cgroup.procs") ? text_copy(mount) : NULL;
    }
    return NULL;
}

/*
 * The freezer of v1 is not used, because a process that it holds does not even die of SIGKILL. Most
 * hosts with v1 also mount an empty hierarchy of v2, as "unified".
 */
static struct cgroup_parents find_v1_parents(const char *root, const char *membership)
{
    struct cgroup_parents parents = {.memory_mount = text_format("%s/memory", root)};
    parents.own_memory = find_own_cgroup(parents.memory_mount, membership, "memory");
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        bool is_freezer = controller == CONTROLLER_FREEZER;
        const char *name = is_freezer ? "" : cgroup_controller_name(controller);
        AUTO(freep) char *mount = text_format("%s/%s", root, is_freezer ? "unified" : name);
        AUTO(freep) char *own = find_own_cgroup(mount, membership, name);
        if (own != NULL && cgroup_is_writable(own))
            parents.paths[controller] = text_copy(own);
    }
    return parents;
}

static struct cgroup_parents find_v2_parents(const char *root, const char *membership)
{
    struct cgroup_parents parents = {
        .is_v2 = true,
        .own_memory = find_own_cgroup(root, membership, ""),
        .memory_mount = text_copy(root),
    };
    if (parents.own_memory == NULL || !cgroup_is_writable(parents.own_memory))
        return parents;

    AUTO(freep) char *parent = cgroup_v2_prepare_parent(root, parents.own_memory);
    AUTO(freep) char *enabled = cgroup_file_read(parent, "cgroup.subtree_control");
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        if (controller == CONTROLLER_NONE || controller == CONTROLLER_FREEZER ||
            cgroup_list_has(enabled, cgroup_controller_name(controller)))
            parents.paths[controller] = text_copy(parent);
    return parents;
}

struct cgroup_parents cgroup_find_parents(const char *root, const char *membership)
{
    if (cgroup_file_exists(root, "cgroup.controllers"))
        return find_v2_parents(root, membership);
    return find_v1_parents(root, membership);
}

void cgroup_parents_free(struct cgroup_parents *parents)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        free(parents->paths[i]);
    free(parents->own_memory);
    free(parents->memory_mount);
}

static bool is_read_only(const char *path)
{
    struct statvfs info;
    return statvfs(path, &info) == 0 && (info.f_flag & ST_RDONLY) != 0;
}

const char *cgroup_parents_advice(const struct cgroup_parents *parents)
{
    bool is_root = geteuid() == 0;
    bool has_systemd = system_can_enter("/run/systemd/system");
    const char *own = parents->own_memory;
    if (own == NULL)
        return "Mount the cgroup file system, or give its place with --cgroup-root";
    if (has_systemd && fnmatch("*.service", own, 0) == 0)
        return "Set Delegate=yes in the service's unit, and leave ProtectControlGroups= off";
    if (is_root && parents->paths[CONTROLLER_NONE] == NULL)
        return "Mount the cgroup file system writable; in Docker or Podman, that takes "
               "--privileged";
    if (is_root)
        return "Start cellrun in a cgroup that has the memory, pids and cpu controllers, and no "
               "process from outside its pid namespace";
    if (is_read_only(own))
        return "The cgroup file system is read-only, as in a container. Limit the container as a "
               "whole, or see deployment.md in the manual";
    if (!has_systemd || !parents->is_v2)
        return "Run cellrun as root, or in a cgroup that root has given to your user";
    if (parents->paths[CONTROLLER_NONE] != NULL)
        return "Have root set `Delegate=cpu memory pids` for user@.service, and log in again";
    return "Start cellrun with `systemd-run --user --scope -p Delegate=yes`";
}
