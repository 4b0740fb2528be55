/*
 * Watches a directory tree with inotify, and translates the kernel's events into the JSON events
 * of the E2B SDKs. Each watcher (watcher.h) owns one inotify_tree. All these functions block, so
 * call them on a worker thread, and from one thread at a time.
 */
#pragma once

#include "server/workspace/atomic_file.h"
#include "server/workspace/entry.h"
#include "support/error.h"
#include "support/list.h"

#include <stdint.h>

/* One inotify instance and its watches. Initialize it to INOTIFY_TREE_EMPTY. */
struct inotify_tree {
    /* The caller sets these four before inotify_tree_start. */
    char *root;                 /* the directory to watch; freed by inotify_tree_free */
    bool is_recursive;          /* also watch all directories below the root */
    bool includes_entries;      /* add a description of the file (entry.h) to each event */
    bool allows_network_mounts; /* accept a root on NFS, SMB or FUSE, where events can be missed */

    /* The caller polls this descriptor, and calls inotify_tree_read when it is readable. */
    int fd;

    /* The events that have been read, each the text of a JSON object. The caller removes them. */
    struct list events;

    /* The rest is private to inotify.c. */
    struct list directories; /* each watch descriptor's path, by index; "" if it is unused */
    uint32_t commit_cookie;  /* of the last rename that committed an atomic file */
    enum temporary_name commit_kind; /* the kind of name that this atomic file had */
    struct entry_name_cache name_cache;
};

#define INOTIFY_TREE_EMPTY ((struct inotify_tree){.fd = -1})

/*
 * Starts watching. Fails if the root is not a readable directory or is on a network mount that was
 * not allowed, and with ERROR_LIMIT if one of the system's inotify limits has been reached.
 */
MUST_USE bool inotify_tree_start(struct inotify_tree *tree, struct error *err);

/*
 * Appends everything that has happened so far to tree->events, without waiting for more. Fails
 * rather than miss an event: when the kernel's queue has overflowed, or a new directory cannot be
 * watched. The events from before the failure are still appended.
 */
MUST_USE bool inotify_tree_read(struct inotify_tree *tree, struct error *err);

/* Stops watching, and frees what the tree owns. Call it even if inotify_tree_start failed. */
void inotify_tree_free(struct inotify_tree *tree);
