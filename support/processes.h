/* Signals for processes that no single pid or group names. */
#pragma once

#include <sys/types.h>

/* Calls visit for every process on the machine. */
void processes_each(void (*visit)(pid_t pid, void *arg), void *arg);

/*
 * Signals the whole session of `leader`, the leader's own group last. A group is not enough: shells
 * with job control and `timeout` make new ones. A process that leads nothing gets it alone.
 */
void processes_signal_session(pid_t leader, int number);
