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

PRINTF_LIKE(3, 4) static bool put(const char *directory, const char *file, const char *format, ...)
{
    AUTO(freep) char *path = text_format("%s/%s", directory, file);
    AUTO(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
    va_list args;
    va_start(args, format);
    bool written = fd >= 0 && vdprintf(fd, format, args) > 0;
    va_end(args);
    return written;
}

/* Empty if it cannot be read. The caller frees it. */
static char *get(const char *directory, const char *file)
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

/* Lines are "ID:CONTROLLERS:PATH", and version 2's has no controllers. */
static char *find_home(const char *mount, const char *membership, const char *controller)
{
    AUTO(freep) char *copy = text_copy(membership);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL;) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line == NULL || !has_word(controllers, controller))
            continue;

        /* A container may have its own cgroup mounted as the root, under the host's name for it. */
        AUTO(freep) char *path = text_format("%s%s", mount, line);
        const char *home = access(path, F_OK) == 0 ? path : mount;
        return is_writable_cgroup(home) ? text_copy(home) : NULL;
    }
    return NULL;
}

static bool hands_down(const char *home, enum controller controller)
{
    AUTO(freep) char *enabled = get(home, "cgroup.subtree_control");
    return has_word(enabled, controller_names[controller]);
}

/* In version 2, only a cgroup without processes can hand its controllers down. */
static void enable_controllers(const char *home)
{
    AUTO(freep) char *members = get(home, "cgroup.procs");
    AUTO(freep) char *only_us = text_format("%d\n", getpid());
    AUTO(freep) char *name = cgroup_name(0);
    AUTO(freep) char *leaf = text_format("%s/%s", home, name);
    if (strcmp(members, only_us) != 0 || mkdir(leaf, 0755) < 0 || !put(leaf, "cgroup.procs", "0"))
        return;
    for (enum controller controller = CONTROLLER_MEMORY; controller < CONTROLLER_COUNT;
         controller++)
        put(home, "cgroup.subtree_control", "+%s", controller_names[controller]);
}

/* Only empty ones go, and only those whose server is gone. */
static void remove_leftovers(const char *home)
{
    DIR *directory = opendir(home);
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
    struct cgroup_parents homes = {.is_v2 = access(marker, F_OK) == 0};
    AUTO(freep) char *unified = homes.is_v2 ? find_home(root, membership, "") : NULL;
    if (unified != NULL)
        enable_controllers(unified);

    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        AUTO(freep) char *mount = text_format("%s/%s", root, controller_names[controller]);
        if (!homes.is_v2)
            homes.paths[controller] = find_home(mount, membership, controller_names[controller]);
        else if (unified && (controller == CONTROLLER_NONE || hands_down(unified, controller)))
            homes.paths[controller] = text_copy(unified);
        if (homes.paths[controller] != NULL)
            remove_leftovers(homes.paths[controller]);
    }
    return homes;
}

void cgroup_parents_free(struct cgroup_parents *homes)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        free(homes->paths[i]);
}

char *cgroup_name(unsigned long serial)
{
    /* In different pid namespaces, servers may have the same pid. */
    return text_format(NAME_PREFIX "%d-%lu-%llx", getpid(), serial, (long long)system_unix_ns());
}

static bool limit_memory(const char *path, bool is_v2, double bytes)
{
    if (!put(path, is_v2 ? "memory.max" : "memory.limit_in_bytes", "%.0f", bytes))
        return false;

    /* Or it would go on in swap. A kernel that does not account for swap lacks these files. */
    put(path, is_v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes", "%.0f", is_v2 ? 0 : bytes);
    return true;
}

bool cgroup_make(const char *path, bool is_v2, enum controller controller, double amount,
                 struct error *err)
{
    bool made = mkdir(path, 0755) == 0 || errno == EEXIST;
    if (made && controller == CONTROLLER_MEMORY)
        made = limit_memory(path, is_v2, amount);
    else if (made && controller == CONTROLLER_PIDS)
        made = put(path, "pids.max", "%.0f", amount);
    else if (made && controller == CONTROLLER_CPU)
        made = put(path, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", "%.0f", amount * CPU_PERIOD_US);
    return made || error_errno(err, "cannot set up the cgroup %s", path);
}

bool cgroup_join(const char *path, pid_t pid, struct error *err)
{
    return put(path, "cgroup.procs", "%d", pid) || errno == ESRCH ||
           error_errno(err, "cannot move a process into %s", path);
}

long cgroup_oom_kills(const char *path, bool is_v2)
{
    AUTO(freep) char *events = get(path, is_v2 ? "memory.events" : "memory.oom_control");
    return (long)system_labelled_number(events, "oom_kill ");
}

bool cgroup_remove(const char *path)
{
    if (rmdir(path) == 0 || errno == ENOENT)
        return true;
    if (put(path, "cgroup.kill", "1"))
        return false;

    put(path, "pids.max", "0"); /* so that they cannot fork faster than we kill */
    AUTO(freep) char *members = text_format("%s/cgroup.procs", path);
    processes_signal((struct process_set){.pid_file = members}, SIGKILL);
    return false;
}

/* Serial 0 is the server's own, which its janitor is in too. */
bool cgroup_remove_all(const char *home, pid_t server)
{
    AUTO(freep) char *pattern = text_format(NAME_PREFIX "%d-[1-9]*", server);
    DIR *directory = opendir(home);
    if (directory == NULL)
        return true;
    bool are_gone = true;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        AUTO(freep) char *path = text_format("%s/%s", home, entry->d_name);
        are_gone &= fnmatch(pattern, entry->d_name, 0) != 0 || cgroup_remove(path);
    }
    closedir(directory);
    return are_gone;
}
