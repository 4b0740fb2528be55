#include "support/processes.h"

#include "support/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* From "PID (NAME) STATE PARENT ...", where the name may hold anything; see proc(5). */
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

struct tally {
    long (*group_of)(pid_t pid);
    long group;
    struct usage sum;
};

static void add_usage(pid_t pid, void *arg)
{
    struct tally *tally = arg;
    if (tally->group_of(pid) != tally->group)
        return;
    struct usage usage = processes_status(pid).usage;
    tally->sum.cpu_seconds += usage.cpu_seconds;
    tally->sum.resident_bytes += usage.resident_bytes;
}

static struct usage sum_usage(long (*group_of)(pid_t pid), long group)
{
    struct tally tally = {.group_of = group_of, .group = group};
    if (group > 0)
        processes_each(add_usage, &tally);
    return tally.sum;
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

struct volley {
    pid_t leader;
    int number;
    long hit; /* the sum of the pids, which tells one round's processes from another's */
};

static void signal_outside_group(pid_t pid, void *arg)
{
    const struct volley *volley = arg;
    if (getsid(pid) == volley->leader && getpgid(pid) != volley->leader)
        kill(pid, volley->number);
}

/*
 * A group dies as one, or a pipeline's reader would take its writer's death for the end of its
 * input, and go on. So the caller's own group, which must die last, is only stopped here.
 */
static void kill_follower(pid_t pid, void *arg)
{
    struct volley *volley = arg;
    if (getsid(pid) != volley->leader || pid == volley->leader)
        return;
    pid_t group = getpgid(pid);
    if (group > 0 && (group == getpgrp() ? kill(pid, SIGSTOP) : kill(-group, SIGKILL)) == 0)
        volley->hit += pid;
}

/* A process may fork just before it is killed, so this goes on until a round finds no change. */
static void kill_followers(pid_t leader)
{
    enum {
        MOST_ROUNDS = 20
    };
    if (leader != getpid())
        kill(-leader, SIGKILL);
    for (long round = 0, before = 0; round < MOST_ROUNDS; round++) {
        struct volley volley = {.leader = leader};
        processes_each(kill_follower, &volley);
        if (volley.hit == before)
            return;
        before = volley.hit;
    }
}

void processes_signal_session(pid_t leader, int number)
{
    if (number == SIGKILL)
        kill_followers(leader);
    else
        processes_each(signal_outside_group, &(struct volley){.leader = leader, .number = number});
    if (kill(-leader, number) < 0)
        kill(leader, number);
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
