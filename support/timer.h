/* libevent's timers, in milliseconds. Header only, so that kernels need not link libevent. */
#pragma once

#include "support/memory.h"

#include <event2/event.h>

/* The caller frees it with event_free. */
static inline struct event *timer_new(struct event_base *base, event_callback_fn fire, void *arg)
{
    return memory_check(evtimer_new(base, fire, arg));
}

/* Starts it, or starts it over. */
static inline void timer_start(struct event *timer, long ms)
{
    event_add(timer, &(struct timeval){.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000});
}
