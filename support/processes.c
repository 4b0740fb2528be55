#include "support/processes.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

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
