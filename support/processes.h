/* Other processes, as /proc shows them. */
#pragma once

#include <sys/types.h>

struct process_status {
    char state; /* R while it runs; 0 if there is no such process */
    pid_t parent;
};

/* Takes the id of a thread too. */
struct process_status processes_status(pid_t pid);

/* Calls visit for every process on the machine. */
void processes_each(void (*visit)(pid_t pid, void *arg), void *arg);

/*
 * Signals the whole session of `leader`, the leader's own group last. A group is not enough: shells
 * with job control and `timeout` make new ones. A process that leads nothing gets it alone.
 */
void processes_signal_session(pid_t leader, int number);
