#include "support/processes.h"

#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    /* A set that keeps growing is searched only this often, since an event loop may be waiting. */
    MAX_STOP_ROUNDS = 4,
    MAX_KILL_ROUNDS = 4,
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
    AUTO(freep) char *path = text_format("/proc/%d/ns/net", pid);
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

bool processes_signal_one(pid_t pid, int signal_number)
{
    if (pid <= 0)
        return false;
    return kill(pid, signal_number) == 0;
}

/* Group 1 cannot be signalled, because kill() takes -1 to mean every process. */
bool processes_signal_group(pid_t group, int signal_number)
{
    if (group <= 1)
        return false;
    return kill(-group, signal_number) == 0;
}

struct listed_process {
    pid_t pid;
    pid_t parent; /* read only for a set with descendants */
    bool is_member;
};

/* The processes that a set held at one moment, in ascending order of pid. */
struct process_list {
    struct process_set set;
    struct listed_process *items;
    size_t count;
    size_t capacity;
};

static void process_list_free(struct process_list *list)
{
    free(list->items);
}

static void add_process(struct process_list *list, struct listed_process process)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 16;
        list->items = memory_check(reallocarray(list->items, list->capacity, sizeof process));
    }
    list->items[list->count++] = process;
}

static void add_candidate(pid_t pid, void *arg)
{
    struct process_list *list = arg;
    struct listed_process process = {
        .pid = pid,
        .is_member = list->set.includes(pid, list->set.arg),
    };
    if (list->set.has_descendants && !process.is_member)
        process.parent = processes_status(pid).parent;
    add_process(list, process);
}

/* A cgroup lists a member of another pid namespace as 0. */
static void add_pids_in_file(struct process_list *list)
{
    AUTO(buffer_free) struct buffer text = {0};
    system_read_file(list->set.pid_file, SMALL_FILE_SIZE, &text);
    for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n")) != NULL;) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid > 0)
            add_process(list, (struct listed_process){.pid = pid, .is_member = true});
    }
}

static int compare_pids(const void *a, const void *b)
{
    return ((const struct listed_process *)a)->pid - ((const struct listed_process *)b)->pid;
}

static bool has_member(const struct process_list *list, pid_t pid)
{
    if (list->count == 0)
        return false;
    const struct listed_process key = {.pid = pid};
    const struct listed_process *found =
        bsearch(&key, list->items, list->count, sizeof key, compare_pids);
    return found != NULL && found->is_member;
}

/*
 * One pass finds most descendants, since a child has a higher pid unless pids have wrapped. Also
 * appends the pid of each to `marked`, unless that is NULL.
 */
static void mark_descendants(struct process_list *list, struct buffer *marked)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t i = 0; i < list->count; i++) {
            struct listed_process *process = &list->items[i];
            if (!process->is_member && has_member(list, process->parent)) {
                process->is_member = true;
                has_grown = true;
                if (marked != NULL)
                    buffer_add(marked, &process->pid, sizeof process->pid);
            }
        }
    }
}

static struct process_list list_members(struct process_set set)
{
    struct process_list list = {.set = set};
    if (set.pid_file != NULL)
        add_pids_in_file(&list);
    else
        processes_each(add_candidate, &list);
    if (list.count > 0)
        qsort(list.items, list.count, sizeof *list.items, compare_pids);
    if (set.has_descendants)
        mark_descendants(&list, NULL);

    pid_t own_pid = getpid();
    size_t kept = 0;
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].is_member && list.items[i].pid != own_pid)
            list.items[kept++] = list.items[i];
    list.count = kept;
    return list;
}

static bool is_that_pid(pid_t pid, const void *wanted)
{
    return pid == *(const pid_t *)wanted;
}

void processes_list_tree(pid_t root, struct buffer *pids)
{
    AUTO(process_list_free)
    struct process_list list = {
        .set = {.includes = is_that_pid, .arg = &root, .has_descendants = true}};
    processes_each(add_candidate, &list);
    if (list.count > 0)
        qsort(list.items, list.count, sizeof *list.items, compare_pids);
    buffer_add(pids, &root, sizeof root);
    mark_descendants(&list, pids);
}

/*
 * Lists the set again, and signals the members that were not in the list before. Returns true if
 * any of them could be signalled.
 */
static bool signal_new_members(struct process_list *list, int signal_number)
{
    AUTO(process_list_free) struct process_list earlier = *list;
    *list = list_members(earlier.set);
    bool has_signalled = false;
    for (size_t i = 0; i < list->count; i++) {
        pid_t pid = list->items[i].pid;
        if (!has_member(&earlier, pid) && processes_signal_one(pid, signal_number))
            has_signalled = true;
    }
    return has_signalled;
}

/*
 * Kills the whole process group of each listed process, except for the caller's own group. If the
 * processes died one at a time, a pipeline's reader would see its writer's death as the end of its
 * input, and carry on. Stopping the reader first is not enough, because Linux sends SIGCONT to a
 * group that becomes orphaned.
 */
static void kill_with_groups(const struct process_list *list)
{
    pid_t own_group = getpgrp();
    pid_t last_group = 0;
    for (size_t i = 0; i < list->count; i++) {
        pid_t group = getpgid(list->items[i].pid);
        if (group != own_group && group != last_group)
            processes_signal_group(group, SIGKILL);
        processes_signal_one(list->items[i].pid, SIGKILL);
        last_group = group;
    }
}

/*
 * Stops the whole set before it kills any member. A stopped process keeps its place under a process
 * limit, whereas each killed one would let a fork loop start another. A process may fork just
 * before it is stopped, so both steps repeat while the set has new members.
 */
static bool kill_all(struct process_set set)
{
    AUTO(process_list_free) struct process_list list = {.set = set};
    if (!signal_new_members(&list, SIGSTOP))
        return false;
    for (int kills = 1;; kills++) {
        for (int stops = 1; stops < MAX_STOP_ROUNDS; stops++)
            if (!signal_new_members(&list, SIGSTOP))
                break;
        kill_with_groups(&list);
        if (kills == MAX_KILL_ROUNDS || !signal_new_members(&list, SIGSTOP))
            return true;
    }
}

bool processes_signal(struct process_set set, int signal_number)
{
    if (signal_number == SIGKILL)
        return kill_all(set);
    AUTO(process_list_free) struct process_list list = {.set = set};
    return signal_new_members(&list, signal_number);
}

static bool is_caller(pid_t pid, const void *arg)
{
    return pid == getpid();
}

bool processes_signal_descendants(int signal_number)
{
    return processes_signal((struct process_set){.includes = is_caller, .has_descendants = true},
                            signal_number);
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
    if (leader <= 0)
        return;

    /*
     * SIGKILL goes to the leader's group first. A caller that is itself the leader must live to
     * kill the other groups, so it only stops the rest of its own group, and kills that group last.
     */
    const struct process_set leaders_group = {.includes = is_in_group, .arg = &leader};
    if (signal_number == SIGKILL && leader == getpid())
        processes_signal(leaders_group, SIGSTOP);
    else if (signal_number == SIGKILL)
        processes_signal_group(leader, SIGKILL);

    const struct process_set other_groups = {.includes = is_in_other_group_of_session,
                                             .arg = &leader};
    processes_signal(other_groups, signal_number);
    if (leader == 1) /* the members of group 1 can only be signalled one by one */
        processes_signal(leaders_group, signal_number);
    if (!processes_signal_group(leader, signal_number))
        processes_signal_one(leader, signal_number);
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
