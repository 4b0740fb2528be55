/* The event loop of a server, from its start to its stop. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

struct loop {
    struct event_base *base;
    bool is_stopping;
    int status; /* for the process to exit with */
    struct event *signals[3];
};

/* From now on, SIGINT, SIGTERM and SIGHUP stop it. It must stay in place. */
void loop_init(struct loop *loop);
void loop_free(struct loop *loop);

/* Until loop_stop, which may have come already. */
void loop_run(struct loop *loop);

/* Only the first call counts. */
void loop_stop(struct loop *loop, int status);

/* Runs on while there is something to finish, for two seconds at most. */
void loop_wind_down(struct loop *loop, bool (*is_busy)(const void *arg), const void *arg);
