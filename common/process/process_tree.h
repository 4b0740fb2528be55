/*
 * Runs a program so that it can later be signalled together with all its descendants, even daemons
 * that have left its session or changed their user. They are all killed when this process dies.
 *
 * The program, the tree's leader, runs as the child of a small subreaper (subreaper_main.c). Linux
 * gives every orphan of the tree to that subreaper, so the tree is exactly its descendants. The
 * subreaper does all searching and waiting, so a signal costs this process no time, thread or new
 * descriptor. A cgroup would also work, but few users may make one, and joining one takes
 * milliseconds.
 *
 * If something kills the subreaper, the leader carries on as our own child. The tree is then only
 * the leader's session and the descendants of its members.
 */
#pragma once

#include "common/process/reaper.h"
#include "common/process/spawn.h"

/* What all of a program's process trees share. It must outlive them. */
struct process_trees {
    struct event_base *base;
    struct reaper *reaper;
    char *subreaper_path;
};

/* Borrows `base` and `reaper`. */
void process_trees_init(struct process_trees *trees, struct event_base *base,
                        struct reaper *reaper);
void process_trees_free(struct process_trees *trees);

struct process_tree;

/*
 * Makes a tree that has no process yet. The event loop calls `changed` when the result of
 * process_tree_has_exited or process_tree_is_signalling may have changed. It may free the tree.
 */
struct process_tree *process_tree_new(const struct process_trees *trees, void (*changed)(void *arg),
                                      void *arg);

/* Frees the handle. The processes carry on, and requested signals are still sent. Accepts NULL. */
void process_tree_free(struct process_tree *tree);

/* Starts the leader, as spawn does, and sets *pid to its pid. Call this once. */
MUST_USE bool process_tree_spawn(struct process_tree *tree, const struct spawn_plan *plan,
                                 pid_t *pid, struct error *err);

/* Returns true, and sets *exit_status, if the leader has ended. Its descendants may still run. */
bool process_tree_has_exited(const struct process_tree *tree, struct exit_status *exit_status);

/* Requests a signal for every process of the tree. Does not wait, and does not call `changed`. */
void process_tree_signal(struct process_tree *tree, int signal_number);

/*
 * Returns true until all requested signals have been sent. After SIGKILL, that includes waiting up
 * to two seconds for the processes to be gone.
 */
bool process_tree_is_signalling(const struct process_tree *tree);
