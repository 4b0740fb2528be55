/*
 * Finds all that a child has started, even daemons that have left its session and cleared their
 * variables. The child carries a mark in its limit on file locks, which Linux hands down and does
 * not enforce. A cgroup would do, but few users may make one, and joining takes milliseconds.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The marks of one server. Start it as PROCESS_TREES_EMPTY. */
struct process_trees {
    uint64_t last_mark;
    int janitor_fd;
};

#define PROCESS_TREES_EMPTY ((struct process_trees){.janitor_fd = -1})

/*
 * Forks a janitor. When this process ends, however it does, the janitor kills all that is marked
 * and then calls `tidy`, unless that is NULL.
 */
void process_trees_start_janitor(struct process_trees *process_trees, void (*tidy)(void *arg),
                                 void *arg);

/* Starts a janitor if there is none. */
uint64_t process_trees_new_mark(struct process_trees *process_trees);

/* Sets the janitor to work now. */
void process_trees_close(struct process_trees *process_trees);

/* The same, and blocks until it is done. Call it when nothing watches children any more. */
void process_trees_close_and_wait(struct process_trees *process_trees);

/* For the child, between fork and exec. */
void process_tree_set_mark(uint64_t mark);

/*
 * Signals what has the mark, or is in the session of `leader` unless that is 0. For SIGKILL it
 * waits until all have been reaped, so call it from a thread.
 */
void process_tree_signal(uint64_t mark, pid_t leader, int number);
