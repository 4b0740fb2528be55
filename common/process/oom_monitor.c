#include "common/process/oom_monitor.h"

#include "support/system.h"
#include "support/timer.h"

#include <linux/magic.h>
#include <sys/vfs.h>

enum {
    /* The traces of a kill fade, and an old kill must not be taken for a later `kill -9`. */
    POLL_INTERVAL_MS = 200,

    /* A recount of child faults scans /proc, so it waits until cells have run for this long. */
    RECOUNT_AFTER_BUSY_US = 50000,

    SHELL_STATUS_KILLED = 128 + SIGKILL,
    MIB = 1024 * 1024,
    HEADROOM_BYTES = 32 * MIB, /* what files leave free, so that processes can carry on */
};

struct oom_monitor {
    char *limited_cgroup; /* NULL if there is no limit */
    bool is_v2;
    long long limit_bytes; /* 0 if there is no limit */
    int counter_fd;        /* -1 if there is no limit */
    long kills_seen;
    struct event *timer;
    int busy_count;
    LIST_HEAD(, oom_watch) watches;
};

/* What suggests that a session has lost a process to a recent kill, from the weakest sign up. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_REAPED_CHILD,  /* it is busy, and its child_faults have risen */
    EVIDENCE_KILLED_ZOMBIE, /* SIGKILL has ended one of its processes, at some time */
    EVIDENCE_JUST_EXITED,   /* its leader has exited since the kill, as after losing a child */
    EVIDENCE_BEING_KILLED,  /* SIGKILL is ending one of its processes right now */
};

struct suspect {
    struct oom_watch *watch;
    enum evidence evidence;
    bool has_leader;
    long child_faults;
};

struct suspects {
    struct suspect *items;
    size_t count;
};

/* Collecting the evidence. */

/* SIGKILL stays pending in a process that it has killed, until the process is reaped. */
static bool has_pending_sigkill(pid_t pid)
{
    AUTO(freep) char *path = text_format("/proc/%d/status", pid);
    AUTO(buffer_free) struct buffer status = {0};
    system_read_file(path, SMALL_FILE_SIZE, &status);
    const char *line = strstr(buffer_text(&status), "\nShdPnd:");
    if (line == NULL)
        return false;
    return (strtoull(line + strlen("\nShdPnd:"), NULL, 16) & (1U << (SIGKILL - 1))) != 0;
}

/* Returns field 11 of /proc/PID/stat: the page faults of the children that it has reaped. */
static long child_faults_of(pid_t pid)
{
    AUTO(freep) char *path = text_format("/proc/%d/stat", pid);
    AUTO(buffer_free) struct buffer stat = {0};
    system_read_file(path, SMALL_FILE_SIZE, &stat);
    const char *at = strrchr(buffer_text(&stat), ')');
    for (int field = 3; field <= 11 && at != NULL; field++)
        at = strchr(at + 1, ' ');
    return at != NULL ? strtol(at, NULL, 10) : 0;
}

static void add_evidence(struct suspect *suspect, enum evidence evidence)
{
    if (evidence > suspect->evidence)
        suspect->evidence = evidence;
}

static void examine_process(pid_t pid, void *arg)
{
    const struct suspects *suspects = arg;
    pid_t session = getsid(pid);
    for (size_t i = 0; i < suspects->count; i++) {
        struct suspect *suspect = &suspects->items[i];
        if (suspect->watch->leader != session)
            continue;
        suspect->child_faults += child_faults_of(pid);
        if (has_pending_sigkill(pid)) {
            bool is_zombie_child = pid != session && processes_status(pid).state == 'Z';
            add_evidence(suspect, is_zombie_child ? EVIDENCE_KILLED_ZOMBIE : EVIDENCE_BEING_KILLED);
        }
        if (pid == session && processes_status(pid).state != 0)
            suspect->has_leader = true;
    }
}

/* Returns one suspect for each watch that has a process. The caller frees the items. */
static struct suspects find_suspects(const struct oom_monitor *monitor)
{
    struct suspects suspects = {0};
    size_t watch_count = 0;
    struct oom_watch *watch;
    LIST_FOREACH(watch, &monitor->watches, link)
        watch_count++;
    suspects.items = memory_check(calloc(watch_count + 1, sizeof *suspects.items));
    LIST_FOREACH(watch, &monitor->watches, link)
        if (watch->leader != 0)
            suspects.items[suspects.count++].watch = watch;
    processes_each(examine_process, &suspects);
    return suspects;
}

/* Blaming. */

/* A victim has used much memory, so its page faults stand out among those of other children. */
static long new_child_faults(const struct suspect *suspect)
{
    return suspect->child_faults - suspect->watch->child_faults;
}

static bool is_likelier(const struct suspect *suspect, const struct suspect *other)
{
    if (suspect->evidence != other->evidence)
        return suspect->evidence > other->evidence;
    return new_child_faults(suspect) > new_child_faults(other);
}

static void blame_likeliest(struct suspects suspects)
{
    const struct suspect *likeliest = NULL;
    for (size_t i = 0; i < suspects.count; i++) {
        struct suspect *suspect = &suspects.items[i];
        if (suspect->watch->is_busy && new_child_faults(suspect) > 0)
            add_evidence(suspect, EVIDENCE_REAPED_CHILD);
        if (likeliest == NULL || is_likelier(suspect, likeliest))
            likeliest = suspect;
    }
    if (likeliest != NULL && likeliest->evidence != EVIDENCE_NONE)
        likeliest->watch->has_lost_process = true;
    for (size_t i = 0; i < suspects.count; i++)
        suspects.items[i].watch->child_faults = suspects.items[i].child_faults;
}

/* Blames any new kills on watches. `ended`, unless NULL, is a watch whose leader has just ended. */
static void check_kills(struct oom_monitor *monitor, const struct oom_watch *ended,
                        enum evidence evidence_of_end)
{
    long kills = cgroup_read_oom_counter(monitor->counter_fd);
    if (kills <= monitor->kills_seen)
        return;

    struct suspects suspects = find_suspects(monitor);
    bool is_end_awaited = false;
    long victim_count = 0;
    for (size_t i = 0; i < suspects.count; i++) {
        struct suspect *suspect = &suspects.items[i];
        if (ended != NULL && suspect->watch == ended)
            add_evidence(suspect, evidence_of_end);
        else if (!suspect->has_leader)
            is_end_awaited = true;
        if (suspect->evidence == EVIDENCE_BEING_KILLED) {
            suspect->watch->has_lost_process = true;
            victim_count++;
        }
    }

    /* A leader that has just been reaped may be the victim. Its oom_watch_end will soon tell. */
    if (!is_end_awaited || victim_count >= kills - monitor->kills_seen) {
        blame_likeliest(suspects);
        monitor->kills_seen = kills;
    }
    free(suspects.items);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct oom_monitor *monitor = arg;
    check_kills(monitor, NULL, EVIDENCE_NONE);
    if (monitor->busy_count > 0)
        timer_start(monitor->timer, POLL_INTERVAL_MS);
}

/* The monitor. */

struct oom_monitor *oom_monitor_new(const struct cgroup_root *root)
{
    const struct cgroup_parents *parents = &root->parents;
    struct oom_monitor *monitor = NEW(struct oom_monitor);
    monitor->counter_fd = -1;
    monitor->timer = timer_new(root->base, on_timer, monitor);
    if (parents->own_memory == NULL)
        return monitor;

    /* The lowest limit applies, whichever ancestor has it. */
    AUTO(freep) char *cgroup = text_copy(parents->own_memory);
    AUTO(freep) char *limited = NULL;
    for (;; *strrchr(cgroup, '/') = '\0') {
        long long bytes = cgroup_memory_limit(cgroup, parents->is_v2);
        if (bytes > 0 && (limited == NULL || bytes < monitor->limit_bytes)) {
            monitor->limit_bytes = bytes;
            free(limited);
            limited = text_copy(cgroup);
        }
        if (strcmp(cgroup, parents->memory_mount) == 0)
            break;
    }
    if (limited == NULL)
        return monitor;

    monitor->limited_cgroup = text_copy(limited);
    monitor->is_v2 = parents->is_v2;

    /* v2 also counts a kill in the ancestors of the victim's cgroup, but v1 does not. */
    const char *counted = parents->is_v2 ? limited : parents->own_memory;
    monitor->counter_fd = cgroup_open_oom_counter(counted, parents->is_v2);
    monitor->kills_seen = cgroup_read_oom_counter(monitor->counter_fd);
    return monitor;
}

void oom_monitor_free(struct oom_monitor *monitor)
{
    closep(&monitor->counter_fd);
    event_free(monitor->timer);
    free(monitor->limited_cgroup);
    free(monitor);
}

char *oom_monitor_describe_limit(const struct oom_monitor *monitor)
{
    return text_format("the sandbox's memory limit is %lld MiB", monitor->limit_bytes / MIB);
}

bool oom_monitor_file_can_grow(const struct oom_monitor *monitor, int fd, size_t size)
{
    struct statfs disk;
    if (monitor->limited_cgroup == NULL || fstatfs(fd, &disk) < 0 || disk.f_type != TMPFS_MAGIC)
        return true;
    long long needed = cgroup_memory_needed(monitor->limited_cgroup, monitor->is_v2);
    return needed + (long long)size + HEADROOM_BYTES <= monitor->limit_bytes;
}

/* Watches. */

void oom_watch_start(struct oom_watch *watch, struct oom_monitor *monitor)
{
    if (monitor->counter_fd < 0)
        return;
    check_kills(monitor, NULL, EVIDENCE_NONE);
    watch->monitor = monitor;
    LIST_INSERT_HEAD(&monitor->watches, watch, link);
}

/* Keeps the children that a session has reaped so far from counting as evidence of a later kill. */
static void recount_child_faults(struct oom_watch *watch)
{
    struct suspect suspect = {.watch = watch};
    processes_each(examine_process, &(struct suspects){.items = &suspect, .count = 1});
    watch->child_faults = suspect.child_faults;
    watch->uncounted_busy_us = 0;
}

void oom_watch_set_busy(struct oom_watch *watch, bool is_busy)
{
    struct oom_monitor *monitor = watch->monitor;
    if (monitor == NULL || watch->is_busy == is_busy)
        return;
    check_kills(monitor, NULL, EVIDENCE_NONE);
    watch->is_busy = is_busy;
    monitor->busy_count += is_busy ? 1 : -1;
    if (is_busy) {
        watch->became_busy_at_us = system_monotonic_us();
        if (!evtimer_pending(monitor->timer, NULL))
            timer_start(monitor->timer, POLL_INTERVAL_MS);
        return;
    }
    watch->uncounted_busy_us += system_monotonic_us() - watch->became_busy_at_us;
    if (watch->uncounted_busy_us >= RECOUNT_AFTER_BUSY_US)
        recount_child_faults(watch);
}

void oom_watch_end(struct oom_watch *watch, struct exit_status exit_status)
{
    if (watch->monitor == NULL)
        return;
    bool was_killed = exit_status.signal == SIGKILL || exit_status.status == SHELL_STATUS_KILLED;
    check_kills(watch->monitor, watch, was_killed ? EVIDENCE_BEING_KILLED : EVIDENCE_JUST_EXITED);
    oom_watch_stop(watch);
}

void oom_watch_stop(struct oom_watch *watch)
{
    if (watch->monitor == NULL)
        return;
    if (watch->is_busy)
        watch->monitor->busy_count--;
    LIST_REMOVE(watch, link);
    watch->monitor = NULL;
}

bool oom_watch_take_kill(struct oom_watch *watch)
{
    if (watch->monitor != NULL)
        check_kills(watch->monitor, NULL, EVIDENCE_NONE);
    bool has_lost_process = watch->has_lost_process;
    watch->has_lost_process = false;
    return has_lost_process;
}
