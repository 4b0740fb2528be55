#include "common/process/cgroup.h"

#include "support/memory.h"
#include "support/processes.h"
#include "support/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#define NAME_PREFIX "cellrun-"

enum {
    CPU_PERIOD_US = 100000 /* the default in both versions */
};

static const char *const controller_names[CONTROLLER_COUNT] = {"pids", "memory", "pids", "cpu"};

PRINTF_LIKE(3, 4)
static bool write_setting(const char *directory, const char *file, const char *format, ...)
{
    AUTO(freep) char *path = text_format("%s/%s", directory, file);
    AUTO(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
    va_list args;
    va_start(args, format);
    bool written = fd >= 0 && vdprintf(fd, format, args) > 0;
    va_end(args);
    return written;
}

/* Returns the file's text, or "" if it cannot be read. The caller frees it. */
static char *read_setting(const char *directory, const char *file)
{
    AUTO(freep) char *path = text_format("%s/%s", directory, file);
    struct buffer text = {0};
    system_read_file(path, SMALL_FILE_SIZE, &text);
    return buffer_text(&text);
}

static bool has_word(const char *list, const char *word)
{
    AUTO(freep) char *copy = text_copy(list);
    for (char *rest = copy, *item; (item = strsep(&rest, ", \n")) != NULL;)
        if (strcmp(item, word) == 0)
            return true;
    return false;
}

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
        if (line == NULL || !has_word(controllers, controller))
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
    AUTO(freep) char *enabled = read_setting(parent, "cgroup.subtree_control");
    return has_word(enabled, controller_names[controller]);
}

/*
 * Enables the v2 controllers for the children of `parent`, if this process is its only member. The
 * process first moves into a leaf, because a cgroup that has members cannot enable controllers.
 */
static void enable_controllers(const char *parent)
{
    AUTO(freep) char *members = read_setting(parent, "cgroup.procs");
    AUTO(freep) char *only_us = text_format("%d\n", getpid());
    AUTO(freep) char *name = cgroup_name(0);
    AUTO(freep) char *leaf = text_format("%s/%s", parent, name);
    if (strcmp(members, only_us) != 0)
        return;
    if (mkdir(leaf, 0755) < 0 || !write_setting(leaf, "cgroup.procs", "0"))
        return;
    for (enum controller controller = CONTROLLER_MEMORY; controller < CONTROLLER_COUNT;
         controller++)
        write_setting(parent, "cgroup.subtree_control", "+%s", controller_names[controller]);
}

/* Removes the empty cgroups whose name has the pid of a process that no longer exists. */
static void remove_leftovers(const char *parent)
{
    DIR *directory = opendir(parent);
    if (directory == NULL)
        return;
    for (struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        if (!text_starts_with(entry->d_name, NAME_PREFIX))
            continue;
        pid_t server = (pid_t)strtol(entry->d_name + strlen(NAME_PREFIX), NULL, 10);
        if (server > 0 && kill(server, 0) < 0 && errno == ESRCH)
            unlinkat(dirfd(directory), entry->d_name, AT_REMOVEDIR);
    }
    closedir(directory);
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
        if (parents.paths[controller] != NULL)
            remove_leftovers(parents.paths[controller]);
    }
    return parents;
}

void cgroup_parents_free(struct cgroup_parents *parents)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        free(parents->paths[i]);
}

char *cgroup_name(unsigned long serial)
{
    /* In different pid namespaces, servers may have the same pid. */
    return text_format(NAME_PREFIX "%d-%lu-%llx", getpid(), serial, (long long)system_unix_ns());
}

static bool limit_memory(const char *path, bool is_v2, double bytes)
{
    if (!write_setting(path, is_v2 ? "memory.max" : "memory.limit_in_bytes", "%.0f", bytes))
        return false;

    /*
     * Limit swap too, or processes would be swapped out rather than killed. Failure is ignored,
     * because Linux lacks these files when swap accounting is off.
     */
    write_setting(path, is_v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes", "%.0f",
                  is_v2 ? 0 : bytes);
    return true;
}

static bool set_limit(const char *path, bool is_v2, enum controller controller, double amount)
{
    switch (controller) {
    case CONTROLLER_MEMORY:
        return limit_memory(path, is_v2, amount);
    case CONTROLLER_PIDS:
        return write_setting(path, "pids.max", "%.0f", amount);
    case CONTROLLER_CPU:
        return write_setting(path, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", "%.0f",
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
    if (!write_setting(path, "cgroup.procs", "%d", pid) && errno != ESRCH)
        return error_errno(err, "cannot move a process into %s", path);
    return true;
}

long cgroup_oom_kills(const char *path, bool is_v2)
{
    AUTO(freep) char *events = read_setting(path, is_v2 ? "memory.events" : "memory.oom_control");
    return (long)system_labelled_number(events, "oom_kill ");
}

bool cgroup_remove(const char *path)
{
    if (rmdir(path) == 0 || errno == ENOENT)
        return true;
    if (write_setting(path, "cgroup.kill", "1"))
        return false;

    write_setting(path, "pids.max", "0"); /* keeps members from forking as we kill them */
    AUTO(freep) char *members = text_format("%s/cgroup.procs", path);
    processes_signal((struct process_set){.pid_file = members}, SIGKILL);
    return false;
}

/* Skips the cgroup with serial 0, which holds the server and so also the calling janitor. */
bool cgroup_remove_all(const char *parent, pid_t server)
{
    AUTO(freep) char *pattern = text_format(NAME_PREFIX "%d-[1-9]*", server);
    DIR *directory = opendir(parent);
    if (directory == NULL)
        return true;
    bool are_gone = true;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        AUTO(freep) char *path = text_format("%s/%s", parent, entry->d_name);
        if (fnmatch(pattern, entry->d_name, 0) == 0 && !cgroup_remove(path))
            are_gone = false;
    }
    closedir(directory);
    return are_gone;
}
