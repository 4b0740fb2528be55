/*
 * The one inotify instance that all of a server's watchers share. Linux allows a user few
 * instances, and a sandbox has only a share of those. Sharing also means that a directory takes one
 * inotify watch, however many watchers it has.
 *
 * Each watcher has a queue, and subscribes it to directories. The event loop reads the instance,
 * and copies each event to the queues that have subscribed. The instance's descriptor is open only
 * while a queue is open.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <sys/inotify.h>
#include <sys/queue.h>

struct inotify_instance;

/* One watcher's unhandled events. The caller sets `instance`, and zeroes the rest. */
struct inotify_queue {
    struct inotify_instance *instance;
    bool is_open;
    bool has_overflowed;
    struct buffer events; /* of struct inotify_event */
    size_t last_offset;   /* of the newest event */
    LIST_ENTRY(inotify_queue) link;
};

/* Ties a queue to one watched directory. Keep it in place until inotify_unsubscribe. */
struct inotify_subscription {
    int wd;
    struct inotify_queue *queue;
    LIST_ENTRY(inotify_subscription) link;
};

/* Call these on the event loop's thread. None of them blocks. */

struct event_base;

/* `on_events` is called after each read, so that the caller can look for queues that have events.
 */
struct inotify_instance *inotify_instance_new(struct event_base *base, void (*on_events)(void *arg),
                                              void *arg);

/* Frees the instance, after all of its queues have been closed. */
void inotify_instance_free(struct inotify_instance *instance);

/* Reads now, instead of waiting for the loop, so that the queues hold all that has happened. */
void inotify_instance_read(struct inotify_instance *instance);

bool inotify_queue_is_empty(const struct inotify_queue *queue);

/* Call these on a worker thread. */

/* Fails with ERROR_LIMIT if Linux allows no further inotify instance. */
MUST_USE bool inotify_queue_open(struct inotify_queue *queue, struct error *err);

/* Call it after the queue's last inotify_unsubscribe. Does nothing if the queue is not open. */
void inotify_queue_close(struct inotify_queue *queue);

/*
 * Moves the queue's events to the empty buffer `events`. Fails with ERROR_LIMIT if later events
 * have been lost; the earlier ones are still moved.
 */
MUST_USE bool inotify_queue_take(struct inotify_queue *queue, struct buffer *events,
                                 struct error *err);

/*
 * Watches the directory `path` for the queue, and fills in *subscription. If the directory has
 * vanished or cannot be read, this succeeds, and subscription->wd is -1. Fails with ERROR_LIMIT if
 * Linux allows no further watch.
 */
MUST_USE bool inotify_subscribe(struct inotify_queue *queue, const char *path,
                                struct inotify_subscription *subscription, struct error *err);

void inotify_unsubscribe(struct inotify_subscription *subscription);
