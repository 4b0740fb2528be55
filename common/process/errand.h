/* Work that would block the loop, done on a thread of its own. */
#pragma once

#include <event2/event.h>

/*
 * `work` must touch nothing that the loop does. `done` follows from the loop, always. When there
 * is no thread or descriptor to be had, the work is done before this returns.
 */
void errand_run(struct event_base *base, void (*work)(void *arg), void (*done)(void *arg),
                void *arg);
