/* Other processes: how /proc shows them, and how they end. */
#pragma once

#include <signal.h>
#include <sys/types.h>

struct usage {
    double cpu_seconds; /* with that of children that have been waited for */
    long resident_bytes;
};

struct process_status {
    char state; /* R while it runs; 0 if there is no such process */
    pid_t parent;
    struct usage usage;
};

/* Takes the id of a thread too. */
struct process_status processes_status(pid_t pid);

/* Calls visit for every process on the machine. */
void processes_each(void (*visit)(pid_t pid, void *arg), void *arg);

/* Of all the processes in the session of `leader`. */
struct usage processes_session_usage(pid_t leader);

/* The same for all the sessions that children of ours lead. */
struct usage processes_children_usage(void);

/* The same for all in the pid namespace of `member`. */
struct usage processes_namespace_usage(pid_t member);

/*
 * Signals the whole session of `leader`, who may be the caller. A group is not enough: shells with
 * job control and `timeout` make new ones. A process that leads nothing gets it alone.
 */
void processes_signal_session(pid_t leader, int number);

struct exit_status {
    int signal; /* 0 if it exited */
    int status;
};

/* From what waitid gave. */
struct exit_status exit_status_from_siginfo(const siginfo_t *info);

/* Such as "exited with status 3". The caller frees it. */
char *exit_status_describe(struct exit_status exit_status);
