#include "gateway/container/disk.h"

#include "gateway/container/loop_device.h"
#include "gateway/isolation/plan.h"
#include "gateway/storage/file_tree.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/system.h"

#include <stdio.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

enum {
    POLL_INTERVAL_MS = 200,
    MIN_REST_MS = 1000, /* between two measurements, while the limit is far off */
    REST_FACTOR = 50,   /* and at least this many times as long as a measurement takes */
};

static long long limit_bytes(const struct plan *plan)
{
    return (long long)plan->disk_mb << 20;
}

bool disk_prepare_mount_point(const struct plan *plan, struct error *err)
{
    if (mount("sandbox", plan->mount_point, "tmpfs", MS_NODEV, "mode=755") < 0 ||
        chdir(plan->mount_point) < 0 || mkdir(DISK_NAME, 0755) < 0)
        return error_errno(err, "cannot mount %s", plan->mount_point);
    return true;
}

static bool mount_disk(const struct plan *plan, struct error *err)
{
    if (!disk_prepare_mount_point(plan, err))
        return false;
    if (plan->has_loop_device)
        return loop_device_mount(plan->directory, plan->disk_mb, DISK_NAME, err);
    if (mount(plan->directory, DISK_NAME, NULL, MS_BIND, NULL) < 0)
        return error_errno(err, "cannot mount %s", plan->directory);
    return true;
}

bool disk_open(const struct plan *plan, bool can_mount, struct error *err)
{
    if (mkdir(plan->directory, 0755) < 0)
        return error_errno(err, "cannot make %s", plan->directory);
    if (can_mount && !mount_disk(plan, err))
        return false;
    if (chdir(can_mount ? DISK_NAME : plan->directory) < 0)
        return error_errno(err, "cannot enter the sandbox's disk");

    /* Polling comes too late for a large write, so no single file may pass the limit. */
    const rlim_t most = (rlim_t)limit_bytes(plan);
    if (!plan->has_loop_device)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){most, most});
    return true;
}

/* Polling. */

struct measurement {
    long long used_bytes;
    long long host_free_bytes; /* on the whole file system, just before */
    int64_t next_due_ms;
};

static long long host_free_bytes(void)
{
    struct statvfs disk = {0};
    statvfs(".", &disk);
    return (long long)disk.f_bfree * (long long)disk.f_frsize;
}

static struct measurement measure(int namespace_fd)
{
    int64_t start_ms = system_monotonic_ms();
    struct measurement result = {.host_free_bytes = host_free_bytes()};
    result.used_bytes = file_tree_size_bytes("root", namespace_fd);
    int64_t end_ms = system_monotonic_ms();
    result.next_due_ms = end_ms + MAX(MIN_REST_MS, REST_FACTOR * (end_ms - start_ms));

    AUTO(freep) char *text = text_format("%lld\n", result.used_bytes);
    if (files_write(PLAN_USAGE_NAME ".new", span_of(text), 0644))
        rename(PLAN_USAGE_NAME ".new", PLAN_USAGE_NAME);
    return result;
}

/* Walking the files is costly, so the free space of the host's disk decides when that is needed. */
static bool is_measurement_due(const struct plan *plan, struct measurement last)
{
    long long written_bytes = last.host_free_bytes - host_free_bytes();
    if (written_bytes > (limit_bytes(plan) - last.used_bytes) / 2)
        return true;
    return written_bytes != 0 && system_monotonic_ms() >= last.next_due_ms;
}

/* Returns true when the child has exited, and false if the files have passed the limit. */
static bool poll_until_exit(const struct plan *plan, pid_t child, int namespace_fd)
{
    sigset_t exits;
    sigemptyset(&exits);
    sigaddset(&exits, SIGCHLD);
    sigprocmask(SIG_BLOCK, &exits, NULL);
    struct measurement last = {.host_free_bytes = host_free_bytes()};
    while (last.used_bytes <= limit_bytes(plan)) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid != 0)
            return !plan->image.makes_layer ||
                   measure(namespace_fd).used_bytes <= limit_bytes(plan);
        if (sigtimedwait(&exits, NULL, &(struct timespec){.tv_nsec = POLL_INTERVAL_MS * 1000000L}) <
                0 &&
            is_measurement_due(plan, last))
            last = measure(namespace_fd);
    }
    processes_signal_one(child, SIGKILL);
    return false;
}

bool disk_supervise(const struct plan *plan, pid_t child, int namespace_fd, int *status)
{
    bool is_polled = plan->directory != NULL && !plan->has_loop_device;
    bool is_within_limit = !is_polled || poll_until_exit(plan, child, namespace_fd);
    siginfo_t info = {0};
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child, &info, WEXITED));
    *status = exit_status_as_shell(exit_status_from_siginfo(&info));
    if (plan->has_loop_device)
        loop_device_abandon(".");
    return is_within_limit;
}
