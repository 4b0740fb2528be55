/*
 * The event loop of `cellrun serve` and `cellrun gateway`: runs until a signal or a fatal error
 * stops it, and then gives open replies a moment to finish.
 */
#pragma once

#include "support/error.h"

#include <event2/event.h>

struct loop {
    struct event_base *base;
    bool is_stopping;
    int status; /* for the process to exit with */
    struct event *signals[3];
    struct event *parent_ended; /* NULL unless loop_stop_with has been called */
};

/* Makes the event base. SIGINT, SIGTERM and SIGHUP then stop the loop. *loop must not move. */
void loop_init(struct loop *loop);
void loop_free(struct loop *loop);

/* Makes the loop stop when the process `parent_pid` ends. Does nothing if that is 0. */
MUST_USE bool loop_stop_with(struct loop *loop, int parent_pid, struct error *err);

/* Runs until loop_stop is called. Returns at once if that has happened already. */
void loop_run(struct loop *loop);

/* Makes loop_run return, and sets the exit status. Later calls change nothing. */
void loop_stop(struct loop *loop, int status);

/* After loop_run: keeps handling events while `is_busy` returns true, for two seconds at most. */
void loop_wind_down(struct loop *loop, bool (*is_busy)(const void *arg), const void *arg);
