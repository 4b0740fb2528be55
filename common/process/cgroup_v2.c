#include "common/process/cgroup_v2.h"

#include "common/process/cgroup.h"
#include "common/process/cgroup_file.h"
#include "support/memory.h"
#include "support/scoped.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

/* All cellruns that share a parent share its leaf. */
#define LEAF_NAME "cellrun-leaf"

enum {
    MAX_MOVE_PASSES = 20 /* a process may fork while the others are being moved */
};

static char *parent_of(const char *cgroup)
{
    return text_format("%.*s", (int)(strrchr(cgroup, '/') - cgroup), cgroup);
}

/* Choosing the parent. */

static bool is_undelegated_unit(const char *cgroup)
{
    if (fnmatch("*.scope", cgroup, 0) != 0 && fnmatch("*.service", cgroup, 0) != 0)
        return false;
    return getxattr(cgroup, "trusted.delegate", NULL, 0) <= 0 &&
           getxattr(cgroup, "user.delegate", NULL, 0) <= 0;
}

/* Ignores pids.max, which systemd sets for every service. */
static bool has_limits(const char *cgroup)
{
    static const char *const files[] = {"memory.max", "memory.high", "cpu.max", "cpuset.cpus",
                                        "io.max"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO(freep) char *text = cgroup_file_read(cgroup, files[i]);
        if (text[0] != '\0' && text[0] != '\n' && !text_starts_with(text, "max"))
            return true;
    }
    return false;
}

/* systemd enforces IPAddressDeny=, SocketBindDeny= and DeviceAllow= with these BPF programs. */
static bool has_filters(const char *cgroup)
{
    static const enum bpf_attach_type types[] = {BPF_CGROUP_INET_INGRESS, BPF_CGROUP_INET_EGRESS,
                                                 BPF_CGROUP_INET4_BIND, BPF_CGROUP_DEVICE};
    AUTO(closep) int fd = open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        union bpf_attr request;
        memset(&request, 0, sizeof request);
        request.query.target_fd = (uint32_t)fd;
        request.query.attach_type = types[i];
        if (syscall(SYS_bpf, BPF_PROG_QUERY, &request, sizeof request) == 0 &&
            request.query.prog_cnt > 0)
            return true;
    }
    return false;
}

static char *choose_parent(const char *mount, const char *own)
{
    if (strcmp(own, mount) == 0)
        return text_copy(own);
    AUTO(freep) char *above = parent_of(own);
    if (!cgroup_is_writable(above))
        return text_copy(own);
    if (fnmatch("*/" LEAF_NAME, own, 0) == 0)
        return text_copy(above);
    if (is_undelegated_unit(own) && !has_limits(own) && !has_filters(own))
        return text_copy(above);
    return text_copy(own);
}

/* Preparing the parent. */

/* Each controller is enabled separately, because Linux refuses all of a list if it refuses one. */
static void enable_controllers(const char *cgroup)
{
    for (enum controller controller = CONTROLLER_MEMORY; controller <= CONTROLLER_CPU; controller++)
        cgroup_file_write(cgroup, "cgroup.subtree_control", "+%s",
                          cgroup_controller_name(controller));
}

/*
 * Enables the controllers in those ancestors of `cgroup` that we may write to, from the top down.
 */
static void enable_in_ancestors(const char *mount, const char *cgroup)
{
    const char *slash = cgroup + strlen(mount);
    for (; slash != NULL && *slash != '\0'; slash = strchr(slash + 1, '/')) {
        AUTO(freep) char *ancestor = text_format("%.*s", (int)(slash - cgroup), cgroup);
        AUTO(freep) char *members = cgroup_file_read(ancestor, "cgroup.procs");
        if (members[0] == '\0' || !cgroup_file_exists(ancestor, "cgroup.type"))
            enable_controllers(ancestor);
    }
}

static bool has_any_controller(const char *cgroup)
{
    AUTO(freep) char *available = cgroup_file_read(cgroup, "cgroup.controllers");
    for (enum controller controller = CONTROLLER_MEMORY; controller <= CONTROLLER_CPU; controller++)
        if (cgroup_list_has(available, cgroup_controller_name(controller)))
            return true;
    return false;
}

/* Moves the processes of `cgroup` into its leaf. Returns true if none is left. */
static bool move_members_to_leaf(const char *cgroup)
{
    AUTO(freep) char *leaf = text_format("%s/" LEAF_NAME, cgroup);
    for (int pass = 0; pass < MAX_MOVE_PASSES; pass++) {
        AUTO(freep) char *members = cgroup_file_read(cgroup, "cgroup.procs");
        if (members[0] == '\0')
            return true;
        if (cgroup_list_has(members, "0"))
            return false; /* a process of another pid namespace, which we cannot name */
        if (!cgroup_make_directory(leaf))
            return false;
        for (char *rest = members, *pid; (pid = strsep(&rest, "\n")) != NULL;)
            if (pid[0] != '\0')
                cgroup_file_write(leaf, "cgroup.procs", "%s", pid);
    }
    return false;
}

char *cgroup_v2_prepare_parent(const char *mount, const char *own)
{
    char *parent = choose_parent(mount, own);
    enable_in_ancestors(mount, parent);
    if (!has_any_controller(parent))
        return parent;

    /* The root of a cgroup namespace is an ordinary cgroup, and has this file. */
    bool is_root = !cgroup_file_exists(parent, "cgroup.type");
    if (is_root || move_members_to_leaf(parent))
        enable_controllers(parent);
    return parent;
}

void cgroup_v2_pin_controllers(const char *path)
{
    /* Linux refuses to disable a controller that a child has enabled for its own children. */
    if (cgroup_make_directory(path))
        enable_controllers(path);
}
