/*
 * A watcher reports the changes in a directory to one client. It reads them on worker threads
 * (inotify.h), and delivers them on the event loop in one of two ways. A streaming watcher sends
 * each event as it happens, and lives as long as its call. A polled watcher has an id, and keeps
 * its events until the client asks for them; it expires if the client stops asking. watch_service.c
 * parses the calls that use watchers.
 */
#pragma once

#include "server/workspace/internal.h"

enum watcher_kind {
    WATCHER_KIND_STREAMING,
    WATCHER_KIND_POLLED,
};

/* The workspace owns its watchers. Do not keep a pointer to one after returning to the loop. */
struct watcher;

/*
 * Starts a watcher for `request`, which is a WatchDir or a CreateWatcher call. Fails, without
 * answering the request, if its user or message is invalid, or there are too many watchers.
 * Otherwise the watcher answers the call: with its stream or its id, or with an error if the
 * directory cannot be watched.
 */
MUST_USE bool watcher_start(struct workspace *workspace, struct http_request *request,
                            enum watcher_kind kind, struct error *err);

/* Makes each idle watcher read its queued events, if any. `arg` is the workspace. */
void watcher_wake_all(void *arg);

/* Returns the polled watcher that has this id, or NULL if there is none. */
struct watcher *watcher_find(const struct workspace *workspace, const char *id);

/*
 * Answers `request`, now or later, with all of a polled watcher's uncollected events up to this
 * moment. If an earlier poll is still waiting, that poll gets the events and this one gets none. A
 * watcher that has failed hands over its remaining events first; the poll that finds none left gets
 * the error, and removes the watcher.
 */
void watcher_poll(struct watcher *watcher, struct http_request *request);

/* Removes the watcher. Its stream, or a call that is waiting for it, fails with `reason`. */
void watcher_remove(struct watcher *watcher, const struct error *reason);

/* Calls watcher_remove for each of the workspace's watchers. */
void watcher_remove_all(struct workspace *workspace, const struct error *reason);
