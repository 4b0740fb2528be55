#include "common/process/cgroup.h"

#include "common/process/cgroup_file.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/system.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>

enum {
    CPU_PERIOD_US = 100000 /* the default in both versions */
};

const char *cgroup_controller_name(enum controller controller)
{
    static const char *const names[CONTROLLER_COUNT] = {"pids", "memory", "pids", "cpu", "freezer"};
    return names[controller];
}

bool cgroup_is_writable(const char *path)
{
    AUTO(freep) char *members = text_format("%s/cgroup.procs", path);
    return access(members, W_OK) == 0 && access(path, W_OK) == 0;
}

bool cgroup_make_directory(const char *path)
{
    if (mkdir(path, 0755) < 0)
        return errno == EEXIST;
    return chmod(path, 0755) == 0; /* whatever the umask, members may read their limits */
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
    if (!cgroup_make_directory(path) || !set_limit(path, is_v2, controller, amount))
        return error_errno(err, "cannot set up the cgroup %s", path);
    return true;
}

bool cgroup_join(const char *path, pid_t pid, struct error *err)
{
    if (!cgroup_file_write(path, "cgroup.procs", "%d", pid) && errno != ESRCH)
        return error_errno(err, "cannot move a process into %s", path);
    return true;
}

/* Moving a whole process waits for an RCU grace period, and moving the calling thread does not. */
int cgroup_open_members(const char *path, bool is_v2)
{
    AUTO(freep) char *file = text_format("%s/%s", path, is_v2 ? "cgroup.procs" : "tasks");
    return open(file, O_WRONLY | O_CLOEXEC);
}

long long cgroup_memory_limit(const char *path, bool is_v2)
{
    AUTO(freep) char *text = cgroup_file_read(path, is_v2 ? "memory.max" : "memory.limit_in_bytes");
    long long bytes = strtoll(text, NULL, 10);
    return bytes < LLONG_MAX / 2 ? bytes : 0; /* v1 shows no limit as a huge number */
}

long long cgroup_memory_needed(const char *path, bool is_v2)
{
    AUTO(freep)
    char *usage = cgroup_file_read(path, is_v2 ? "memory.current" : "memory.usage_in_bytes");
    AUTO(freep) char *stat = cgroup_file_read(path, "memory.stat");
    return strtoll(usage, NULL, 10) -
           system_labelled_number(stat, is_v2 ? "active_file " : "total_active_file ") -
           system_labelled_number(stat, is_v2 ? "inactive_file " : "total_inactive_file ") -
           system_labelled_number(stat, "slab_reclaimable ");
}

int cgroup_open_oom_counter(const char *path, bool is_v2)
{
    AUTO(freep)
    char *file = text_format("%s/%s", path, is_v2 ? "memory.events" : "memory.oom_control");
    return open(file, O_RDONLY | O_CLOEXEC);
}

long cgroup_read_oom_counter(int fd)
{
    char text[512] = "";
    if (fd < 0 || pread(fd, text, sizeof text - 1, 0) < 0)
        return 0;
    return (long)system_labelled_number(text, "oom_kill ");
}

long cgroup_oom_kills(const char *path, bool is_v2)
{
    AUTO(closep) int fd = cgroup_open_oom_counter(path, is_v2);
    return cgroup_read_oom_counter(fd);
}

/* Removes one cgroup that nftw has found, or else kills its members. */
static int remove_or_kill(const char *path, const struct stat *info, int type, struct FTW *position)
{
    if (type != FTW_DP || rmdir(path) == 0 || cgroup_file_write(path, "cgroup.kill", "1"))
        return 0;
    cgroup_file_write(path, "pids.max", "0"); /* keeps members from forking as we kill them */
    AUTO(freep) char *members = text_format("%s/cgroup.procs", path);
    processes_signal((struct process_set){.pid_file = members}, SIGKILL);
    return 0;
}

bool cgroup_remove(const char *path)
{
    if (rmdir(path) == 0 || errno == ENOENT)
        return true;

    /* A member may have made cgroups below this one, as another cellrun does. */
    nftw(path, remove_or_kill, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return access(path, F_OK) < 0;
}
