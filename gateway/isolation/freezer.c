#include "gateway/isolation/freezer.h"

#include "common/process/cgroup.h"
#include "common/process/cgroup_file.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/system.h"

enum {
    /* A process that is stuck in a system call may never stop. It changes no file meanwhile. */
    DEADLINE_MS = 3000,
    POLL_US = 250,
};

static size_t count_pids(const struct buffer *pids)
{
    return pids->size / sizeof(pid_t);
}

static pid_t pid_at(const struct buffer *pids, size_t index)
{
    pid_t pid;
    memcpy(&pid, pids->data + index * sizeof pid, sizeof pid);
    return pid;
}

static bool has_ended(pid_t pid)
{
    char state = processes_status(pid).state;
    return state == 0 || state == 'Z';
}

/* With a cgroup. */

/* A process freezes as it enters. Returns how many were moved, or -1 if one cannot be. */
static int move_into_cgroup(const struct freezer *freezer)
{
    AUTO(freep) char *members = cgroup_file_read(freezer->cgroup, "cgroup.procs");
    AUTO(buffer_free) struct buffer pids = {0};
    processes_list_tree(freezer->init_pid, &pids);
    int count = 0;
    for (size_t i = 0; i < count_pids(&pids); i++) {
        pid_t pid = pid_at(&pids, i);
        AUTO(freep) char *digits = text_format("%d", pid);
        if (cgroup_list_has(members, digits) || has_ended(pid))
            continue;
        struct error ignored;
        if (!cgroup_join(freezer->cgroup, pid, &ignored))
            return -1;
        count++;
    }
    return count;
}

static bool is_frozen(const char *cgroup)
{
    AUTO(freep) char *events = cgroup_file_read(cgroup, "cgroup.events");
    return strstr(events, "frozen 0") == NULL;
}

/* A process may fork just before it is moved, so this repeats until it finds none to move. */
static bool freeze_cgroup(const struct freezer *freezer, int64_t deadline_ms)
{
    if (!cgroup_file_write(freezer->cgroup, "cgroup.freeze", "1"))
        return false;
    int moved_count;
    do
        moved_count = move_into_cgroup(freezer);
    while (moved_count > 0 && system_monotonic_ms() < deadline_ms);
    while (!is_frozen(freezer->cgroup) && system_monotonic_ms() < deadline_ms)
        usleep(POLL_US);
    return moved_count >= 0;
}

/* With signals. */

static bool has_stopped(pid_t pid)
{
    char state = processes_status(pid).state;
    return state == 'T' || state == 't' || has_ended(pid);
}

/* Returns how many it has stopped. A process that was stopped before stays so after the thaw. */
static int stop_running_processes(struct freezer *freezer, int64_t deadline_ms)
{
    AUTO(buffer_free) struct buffer pids = {0};
    processes_list_tree(freezer->init_pid, &pids);
    int count = 0;
    for (size_t i = 0; i < count_pids(&pids); i++) {
        pid_t pid = pid_at(&pids, i);
        if (has_stopped(pid) || !processes_signal_one(pid, SIGSTOP))
            continue;
        buffer_add(&freezer->stopped_pids, &pid, sizeof pid);
        count++;
        while (!has_stopped(pid) && system_monotonic_ms() < deadline_ms)
            usleep(POLL_US);
    }
    return count;
}

/* Either. */

void freezer_freeze(struct freezer *freezer)
{
    int64_t deadline_ms = system_monotonic_ms() + DEADLINE_MS;
    if (freezer->cgroup != NULL && freeze_cgroup(freezer, deadline_ms))
        return;
    if (freezer->cgroup != NULL)
        cgroup_file_write(freezer->cgroup, "cgroup.freeze", "0");
    while (stop_running_processes(freezer, deadline_ms) > 0 && system_monotonic_ms() < deadline_ms)
        continue;
}

void freezer_thaw(struct freezer *freezer)
{
    if (freezer->cgroup != NULL)
        cgroup_file_write(freezer->cgroup, "cgroup.freeze", "0");
    for (size_t i = count_pids(&freezer->stopped_pids); i > 0; i--)
        processes_signal_one(pid_at(&freezer->stopped_pids, i - 1), SIGCONT);
    freezer_free(freezer);
}

void freezer_free(struct freezer *freezer)
{
    free(freezer->cgroup);
    buffer_free(&freezer->stopped_pids);
    *freezer = (struct freezer){0};
}
