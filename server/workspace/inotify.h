/*
 * Watches a directory tree with inotify, and translates the kernel's events into the JSON events
 * of the E2B SDKs. Each watcher (watcher.h) owns one inotify_tree. Call these functions from one
 * thread at a time. All but inotify_tree_settle block, so call those on a worker thread.
 */
#pragma once

#include "server/workspace/atomic_file.h"
#include "server/workspace/directory_map.h"
#include "server/workspace/entry.h"
#include "support/error.h"
#include "support/list.h"

#include <stdint.h>

/* One watched tree. Start with a zeroed struct. */
struct inotify_tree {
    /* The caller sets these four before inotify_tree_start. */
    char *root;                 /* the directory to watch; freed by inotify_tree_free */
    bool is_recursive;          /* also watch all directories below the root */
    bool includes_entries;      /* add a description of the file (entry.h) to each event */
    bool allows_network_mounts; /* accept a root on NFS, SMB or FUSE, where events can be missed */

    /* The caller sets map.queue.instance, and calls inotify_tree_read when that queue has events.
     */
    struct directory_map map;

    /* The events that have been read, each the text of a JSON object. The caller removes them. */
    struct list events;

    /* The rest is private to inotify.c. */
    bool is_settled;           /* every event from before the last scan has been handled */
    bool needs_full_scan;      /* at the end of this batch of events */
    long generation;           /* counts the full scans */
    long settled_generation;   /* `generation` when the tree was last settled */
    struct buffer changed_wds; /* ints: the directories that are detached, or need a scan */
    int moved_wd;              /* the directory of the last IN_MOVED_FROM, or 0 */
    uint32_t moved_cookie;
    uint32_t commit_cookie;          /* of the last rename that committed an atomic file */
    enum temporary_name commit_kind; /* the kind of name that this atomic file had */
    struct entry_name_cache name_cache;
};

/*
 * Starts watching. Fails if the root is not a readable directory or is on a network mount that was
 * not allowed, and with ERROR_LIMIT if one of the system's inotify limits has been reached.
 */
MUST_USE bool inotify_tree_start(struct inotify_tree *tree, struct error *err);

/*
 * Appends the events in the tree's queue to tree->events, without waiting for more. Fails
 * rather than miss an event: when a queue has overflowed, or a new directory cannot be
 * watched. The events from before the failure are still appended.
 */
MUST_USE bool inotify_tree_read(struct inotify_tree *tree, struct error *err);

/*
 * Call this when the tree's queue is empty right after inotify_instance_read. The tree then knows
 * that no rename has disturbed its scans, so a later rename needs no new scan.
 */
void inotify_tree_settle(struct inotify_tree *tree);

/* Stops watching, and frees what the tree owns. Call it even if inotify_tree_start failed. */
void inotify_tree_free(struct inotify_tree *tree);
