/*
 * Finds all that a child has started, even daemons that have left its session and cleared their
 * variables. The child carries a mark in its limit on file locks, which Linux hands down and does
 * not enforce. A cgroup would do, but few users may make one, and joining takes milliseconds.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The marks of one server. Start it as LINEAGES_EMPTY. */
struct lineages {
    uint64_t last_mark;
    int janitor_fd;
};

#define LINEAGES_EMPTY ((struct lineages){.janitor_fd = -1})

/*
 * Forks a janitor. When this process ends, however it does, the janitor kills all that is marked
 * and then calls `tidy`, unless that is NULL.
 */
void lineages_start_janitor(struct lineages *lineages, void (*tidy)(void *arg), void *arg);

/* Starts a janitor if there is none. */
uint64_t lineages_make_mark(struct lineages *lineages);

/* Sets the janitor to work now. */
void lineages_close(struct lineages *lineages);

/* The same, and blocks until it is done. Call it when nothing watches children any more. */
void lineages_close_and_wait(struct lineages *lineages);

/* For the child, between fork and exec. */
void lineage_take_mark(uint64_t mark);

/*
 * Signals what has the mark, or is in the session of `leader` unless that is 0. For SIGKILL it
 * waits until all have been reaped, so call it from a thread.
 */
void lineage_signal(uint64_t mark, pid_t leader, int number);
