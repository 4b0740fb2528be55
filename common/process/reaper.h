/*
 * Reaps this process's children, and tells whoever watches one that it has ended. Nothing else may
 * wait for children while the event loop runs.
 *
 * The reaper makes this process a subreaper, so every orphaned descendant becomes its child too:
 * for example a kernel that another kernel forked, or a daemon that a cell started.
 */
#pragma once

#include "support/error.h"
#include "support/processes.h"

#include <event2/event.h>
#include <sys/queue.h>
#include <sys/types.h>

struct reaper;

/*
 * Watches one child. Embed it in your own struct, set `ended`, and keep it in place from
 * reaper_watch until `ended` is called or you call reaper_unwatch.
 */
struct child_watch {
    pid_t pid;              /* 0 when not watching */
    bool must_keep_running; /* the child is sent SIGCONT whenever something stops it */

    /* Called before the child is reaped, so its pid and its group id cannot have been reused. */
    void (*ended)(struct child_watch *watch, pid_t pid, struct exit_status exit_status);
    LIST_ENTRY(child_watch) link;
};

/* Borrows `base`, on which it handles SIGCHLD. */
struct reaper *reaper_new(struct event_base *base);

/* Kills and reaps every descendant that is left. */
void reaper_free(struct reaper *reaper);

/* Starts watching. Fails unless `pid` is a child of this process that has not been reaped. */
MUST_USE bool reaper_watch(struct reaper *reaper, struct child_watch *watch, pid_t pid,
                           struct error *err);

/* Stops watching. Does nothing if `watch` is not watching. */
void reaper_unwatch(struct child_watch *watch);

/* Makes `to`, which must not be watching, watch the child of `from` instead. */
void reaper_transfer_watch(struct child_watch *from, struct child_watch *to);
