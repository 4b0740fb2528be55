#include "support/processes.h"

#include "support/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

/* From "PID (NAME) STATE PARENT ...", where the name may hold anything. */
struct process_status processes_status(pid_t pid)
{
    AUTO(freep) char *path = text_format("/proc/%d/stat", pid);
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    char stat[256] = "";
    const char *name_end = read(fd, stat, sizeof stat - 1) > 0 ? strrchr(stat, ')') : NULL;
    if (name_end == NULL)
        return (struct process_status){0};
    return (struct process_status){name_end[2], (pid_t)strtol(name_end + strlen(") S "), NULL, 10)};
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

struct volley {
    pid_t leader;
    int number;
};

static void signal_outside_group(pid_t pid, void *arg)
{
    const struct volley *volley = arg;
    if (getsid(pid) == volley->leader && getpgid(pid) != volley->leader)
        kill(pid, volley->number);
}

void processes_signal_session(pid_t leader, int number)
{
    processes_each(signal_outside_group, &(struct volley){leader, number});
    if (kill(-leader, number) < 0)
        kill(leader, number);
}

struct ending ending_of(const siginfo_t *info)
{
    return info->si_code == CLD_EXITED ? (struct ending){.status = info->si_status}
                                       : (struct ending){.signal = info->si_status};
}

char *ending_describe(struct ending ending)
{
    if (ending.signal == 0)
        return text_format("exited with status %d", ending.status);
    const char *name = sigabbrev_np(ending.signal);
    return text_format("was killed by signal %d (SIG%s, %s)", ending.signal, name ? name : "RT",
                       strsignal(ending.signal));
}
