/*
 * Finds all the descendants of a child process, even daemons that have left its session and cleared
 * their environment, so that they can be signalled together.
 *
 * The child is given a unique number, its mark, as its RLIMIT_LOCKS. Linux passes that limit on to
 * every descendant, and does not enforce it. A cgroup would also work, but few users may make one,
 * and joining one takes milliseconds.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The process trees that this process has started. Initialize it with PROCESS_TREES_EMPTY. */
struct process_trees {
    uint64_t last_mark;
    int janitor_fd;
};

#define PROCESS_TREES_EMPTY ((struct process_trees){.janitor_fd = -1})

/*
 * Forks the janitor, a helper that waits for the calling process to end, even by a crash. The
 * janitor then kills every marked process, and calls `clean_up` unless that is NULL.
 */
void process_trees_start_janitor(struct process_trees *process_trees, void (*clean_up)(void *arg),
                                 void *arg);

/* Returns a new mark, for a spawn_plan (spawn.h). Starts the janitor if there is none yet. */
uint64_t process_trees_new_mark(struct process_trees *process_trees);

/* Tells the janitor to kill every marked process now. Does not wait for that. */
void process_trees_close(struct process_trees *process_trees);

/*
 * Like process_trees_close, but blocks until the janitor is done. It reaps any child meanwhile, so
 * call it only when nothing else waits for children.
 */
void process_trees_close_and_wait(struct process_trees *process_trees);

/* Marks the calling process. For a child, between fork and exec. */
void process_tree_set_mark(uint64_t mark);

/*
 * Sends the signal `number` to every process that has the mark. Unless `leader` is 0, also sends it
 * to the session of `leader`. For SIGKILL, blocks until the processes have been reaped or a few
 * seconds have passed, so call this function from a worker thread.
 */
void process_tree_signal(uint64_t mark, pid_t leader, int number);
