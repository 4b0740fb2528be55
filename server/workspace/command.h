/*
 * One command or terminal, and those who listen to it. It is over when its process has exited and
 * its output has ended; after a signal, or on a terminal, the exit is enough. It is then remembered
 * for a while, for those who connect late.
 */
#pragma once

#include "server/workspace/internal.h"
#include "server/workspace/pipes.h"

struct task {
    struct workspace *workspace;
    pid_t pid;
    json_t *order;       /* the message that started it */
    struct pipes *pipes; /* NULL once it is over */
    LIST_ENTRY(task) link;

    /* Private. */
    uint64_t mark;
    struct child_watch watch;
    struct exit_status exit_status;
    bool was_signalled;
    int signals_on_the_way;
    bool is_abandoned;
    struct event *timer; /* its timeout, and then its time in memory */
    LIST_HEAD(, listener) listeners;
};

/* Takes a reference to `order`. The caller listens to it, and its timeout is the task's. */
MUST_USE bool task_start(struct workspace *workspace, const struct http_call *call, json_t *order,
                         struct pipes_order pipes, struct spawn_plan plan, struct error *err);

/* The caller gets the start, the output from now on, and the end. */
void task_add_listener(struct task *task, const struct http_call *call);

/* Reaches all that it has started. Answers `request`, unless that is NULL, when it is done. */
void task_signal(struct task *task, int number, struct evhttp_request *request);

/* Ends every listener's call with that error, and lets go of the tasks. */
void tasks_close(struct workspace *workspace, const struct error *why);
