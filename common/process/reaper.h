/*
 * The one place that waits for children. It makes this process a subreaper, so every orphaned
 * descendant becomes a child too: a kernel that another kernel forked, or a cell's daemon.
 */
#pragma once

#include "support/error.h"
#include "support/processes.h"

#include <event2/event.h>
#include <sys/queue.h>
#include <sys/types.h>

struct reaper;

/* Embed it, and keep it in place from reaper_watch until `ended` is called or reaper_unwatch. */
struct child_watch {
    pid_t pid; /* 0 when not watching */

    /* Called before the process is reaped, so its pid and its group's are still its own. */
    void (*ended)(struct child_watch *watch, pid_t pid, struct exit_status exit_status);
    LIST_ENTRY(child_watch) link;
};

/* Borrows base. */
struct reaper *reaper_new(struct event_base *base);

/* Kills and reaps every descendant that is left. */
void reaper_free(struct reaper *reaper);

/* Fails unless pid is a child of this process that has not been reaped. */
MUST_USE bool reaper_watch(struct reaper *reaper, struct child_watch *watch, pid_t pid,
                           struct error *err);
void reaper_unwatch(struct child_watch *watch);

/* Makes `heir`, which watches nothing, watch in its place. */
void reaper_transfer_watch(struct child_watch *watch, struct child_watch *heir);
