#include "support/processes.h"

#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    KILL_DEADLINE_MS = 2000
};

/* The file reads "PID (NAME) STATE PARENT ...", and NAME may hold any character; see proc(5). */
struct process_status processes_status(pid_t pid)
{
    enum {
        PARENT = 4,
        FIRST_TIME = 14,
        RESIDENT_PAGES = 24
    };
    AUTO(freep) char *path = text_format("/proc/%d/stat", pid);
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    char stat[1024] = "";
    char *name_end = read(fd, stat, sizeof stat - 1) > 0 ? strrchr(stat, ')') : NULL;
    if (name_end == NULL)
        return (struct process_status){0};

    long fields[RESIDENT_PAGES + 1];
    char *at = name_end + strlen(") S");
    for (size_t i = PARENT; i <= RESIDENT_PAGES; i++)
        fields[i] = strtol(at, &at, 10);
    const long *ticks = &fields[FIRST_TIME];
    return (struct process_status){
        .state = name_end[2],
        .parent = (pid_t)fields[PARENT],
        .usage.cpu_seconds =
            (double)(ticks[0] + ticks[1] + ticks[2] + ticks[3]) / (double)sysconf(_SC_CLK_TCK),
        .usage.resident_bytes = fields[RESIDENT_PAGES] * sysconf(_SC_PAGESIZE),
    };
}

void processes_each(void (*visit)(pid_t pid, void *arg), void *arg)
{
    DIR *processes = opendir("/proc");
    if (processes == NULL)
        return;
    for (struct dirent *entry; (entry = readdir(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            visit(pid, arg);
    }
    closedir(processes);
}

struct usage_sum {
    long (*group_of)(pid_t pid);
    long group;
    struct usage sum;
};

static void add_usage(pid_t pid, void *arg)
{
    struct usage_sum *usage_sum = arg;
    if (usage_sum->group_of(pid) != usage_sum->group)
        return;
    struct usage usage = processes_status(pid).usage;
    usage_sum->sum.cpu_seconds += usage.cpu_seconds;
    usage_sum->sum.resident_bytes += usage.resident_bytes;
}

static struct usage sum_usage(long (*group_of)(pid_t pid), long group)
{
    struct usage_sum usage_sum = {.group_of = group_of, .group = group};
    if (group > 0)
        processes_each(add_usage, &usage_sum);
    return usage_sum.sum;
}

static long session_of(pid_t pid)
{
    return getsid(pid);
}

static long parent_of_session(pid_t pid)
{
    return processes_status(getsid(pid)).parent;
}

static long namespace_of(pid_t pid)
{
    AUTO(freep) char *path = text_format("/proc/%d/ns/pid", pid);
    struct stat info;
    return stat(path, &info) == 0 ? (long)info.st_ino : 0;
}

struct usage processes_session_usage(pid_t leader)
{
    return sum_usage(session_of, leader);
}

struct usage processes_children_usage(void)
{
    return sum_usage(parent_of_session, getpid());
}

struct usage processes_namespace_usage(pid_t member)
{
    return sum_usage(namespace_of, namespace_of(member));
}

/* The pids that a set held at one moment, in ascending order. */
struct pid_list {
    struct process_set set;
    pid_t *pids;
    size_t count;
    size_t capacity;
};

static void pid_list_free(struct pid_list *list)
{
    free(list->pids);
}

static void add_pid(struct pid_list *list, pid_t pid)
{
    if (pid == getpid())
        return;
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 16;
        list->pids = memory_check(reallocarray(list->pids, list->capacity, sizeof(pid_t)));
    }
    list->pids[list->count++] = pid;
}

static void add_pid_if_included(pid_t pid, void *arg)
{
    struct pid_list *list = arg;
    if (list->set.includes(pid, list->set.arg))
        add_pid(list, pid);
}

/* A cgroup lists a member of another pid namespace as 0. */
static void add_pids_in_file(struct pid_list *list)
{
    AUTO(buffer_free) struct buffer text = {0};
    system_read_file(list->set.pid_file, SMALL_FILE_SIZE, &text);
    for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n")) != NULL;) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid > 0)
            add_pid(list, pid);
    }
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static struct pid_list list_pids(struct process_set set)
{
    struct pid_list list = {.set = set};
    if (set.pid_file != NULL)
        add_pids_in_file(&list);
    else
        processes_each(add_pid_if_included, &list);
    if (list.count > 0)
        qsort(list.pids, list.count, sizeof(pid_t), compare_pids);
    return list;
}

static void signal_each(const struct pid_list *list, int signal_number)
{
    for (size_t i = 0; i < list->count; i++)
        kill(list->pids[i], signal_number);
}

static bool has_new_pid(const struct pid_list *list, const struct pid_list *earlier)
{
    if (earlier->count == 0)
        return list->count > 0;
    for (size_t i = 0; i < list->count; i++)
        if (!bsearch(&list->pids[i], earlier->pids, earlier->count, sizeof(pid_t), compare_pids))
            return true;
    return false;
}

/*
 * Kills the whole process group of each listed process, except for the caller's own group. If the
 * processes died one at a time, a pipeline's reader would see its writer's death as the end of its
 * input, and carry on. Stopping the reader first is not enough, because Linux sends SIGCONT to a
 * group that becomes orphaned.
 */
static void kill_with_groups(const struct pid_list *list)
{
    pid_t own_group = getpgrp();
    pid_t last_group = 0;
    for (size_t i = 0; i < list->count; i++) {
        pid_t group = getpgid(list->pids[i]);
        if (group <= 1 || group == own_group)
            kill(list->pids[i], SIGKILL);
        else if (group != last_group)
            kill(-group, SIGKILL);
        last_group = group;
    }
}

/* A process may fork just before it is stopped, so this repeats until the set has no new member. */
static void kill_all(struct process_set set)
{
    int64_t deadline_ms = system_monotonic_ms() + KILL_DEADLINE_MS;
    AUTO(pid_list_free) struct pid_list killed = {0};
    while (system_monotonic_ms() < deadline_ms) {
        struct pid_list found = list_pids(set);
        bool is_done = !has_new_pid(&found, &killed);
        pid_list_free(&killed);
        killed = found;
        if (is_done)
            return;
        signal_each(&killed, SIGSTOP);
        kill_with_groups(&killed);
    }
}

void processes_signal(struct process_set set, int signal_number)
{
    if (signal_number == SIGKILL) {
        kill_all(set);
        return;
    }
    AUTO(pid_list_free) struct pid_list list = list_pids(set);
    signal_each(&list, signal_number);
}

static bool may_signal_any(const struct pid_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (kill(list->pids[i], 0) == 0)
            return true;
    return false;
}

void processes_wait_until_gone(struct process_set set)
{
    int64_t deadline_ms = system_monotonic_ms() + KILL_DEADLINE_MS;
    while (system_monotonic_ms() < deadline_ms) {
        AUTO(pid_list_free) struct pid_list list = list_pids(set);
        if (!may_signal_any(&list))
            return;
        usleep(1000);
    }
}

static bool is_in_group(pid_t pid, const void *leader)
{
    return getpgid(pid) == *(const pid_t *)leader;
}

static bool is_in_other_group_of_session(pid_t pid, const void *leader)
{
    return getsid(pid) == *(const pid_t *)leader && !is_in_group(pid, leader);
}

void processes_signal_session(pid_t leader, int signal_number)
{
    /*
     * SIGKILL goes to the leader's group first. A caller that is itself the leader must live to
     * kill the other groups, so it only stops the rest of its own group, and kills that group last.
     */
    if (signal_number == SIGKILL && leader == getpid())
        processes_signal((struct process_set){.includes = is_in_group, .arg = &leader}, SIGSTOP);
    else if (signal_number == SIGKILL)
        kill(-leader, SIGKILL);

    const struct process_set other_groups = {.includes = is_in_other_group_of_session,
                                             .arg = &leader};
    processes_signal(other_groups, signal_number);
    if (kill(-leader, signal_number) < 0)
        kill(leader, signal_number);
}

struct exit_status exit_status_from_siginfo(const siginfo_t *info)
{
    return info->si_code == CLD_EXITED ? (struct exit_status){.status = info->si_status}
                                       : (struct exit_status){.signal = info->si_status};
}

char *exit_status_describe(struct exit_status exit_status)
{
    if (exit_status.signal == 0)
        return text_format("exited with status %d", exit_status.status);
    const char *name = sigabbrev_np(exit_status.signal);
    return text_format("was killed by signal %d (SIG%s, %s)", exit_status.signal,
                       name ? name : "RT", strsignal(exit_status.signal));
}
