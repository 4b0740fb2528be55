/*
 * Waits until a starting kernel listens on its shell port. Private to server/supervisor.
 *
 * The port is tried at intervals that are a small fraction of the time waited so far, so a slow
 * start costs few attempts, and no start is noticed more than a few percent late. ZeroMQ's own
 * back-off doubles its interval, and so can double a kernel's start time.
 */
#pragma once

#include "protocol/connection.h"

#include <event2/event.h>

struct listen_watch;

/* Calls `listening` once, from the loop. Borrows `connection`. */
struct listen_watch *listen_watch_new(struct event_base *base, const struct connection *connection,
                                      void (*listening)(void *arg), void *arg);

/* Stops watching, and frees the watch. May be called from `listening`. Accepts NULL. */
void listen_watch_free(struct listen_watch *watch);
