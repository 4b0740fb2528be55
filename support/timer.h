/* libevent's timers, in milliseconds. Header only, so that kernels need not link libevent. */
#pragma once

#include "support/memory.h"

#include <event2/event.h>

/* Makes a timer that is not running yet. The caller frees it with event_free. */
static inline struct event *timer_new(struct event_base *base, event_callback_fn fire, void *arg)
{
    return memory_check(evtimer_new(base, fire, arg));
}

/* Makes the timer fire once, `ms` from now. A timer that is running starts over. */
static inline void timer_start(struct event *timer, long ms)
{
    event_add(timer, &(struct timeval){.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000});
}
