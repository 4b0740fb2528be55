/*
 * The directories that one watcher watches, as a tree of names. A directory's path is computed from
 * its parents, so a rename changes one node, however much lies below it. inotify.c keeps the map up
 * to date. These functions block, so call them on a worker thread.
 */
#pragma once

#include "server/workspace/inotify_instance.h"

struct directory {
    struct inotify_subscription subscription; /* first, so that its `wd` is the key of a search */
    struct directory *parent;                 /* NULL for the root, and for a detached directory */
    char *name;                               /* the root's name is its whole path */
    void *children;                           /* a tsearch tree, by name */

    /* For inotify.c. */
    bool needs_scan;
    long generation; /* the tree's generation when this directory was last found on the disk */
};

/* The caller sets queue.instance, zeroes the rest, and opens the queue. */
struct directory_map {
    struct inotify_queue queue;
    struct directory *root; /* NULL before it is added, and after it is removed */
    void *by_wd;            /* a tsearch tree of all the directories, including detached ones */
};

/* These two return NULL if there is no such directory. */
struct directory *directory_map_find(const struct directory_map *map, int wd);
struct directory *directory_find_child(const struct directory *parent, const char *name);

/* Returns the directory's path, which the caller frees, or NULL if it is not below the root. */
char *directory_map_path(const struct directory_map *map, const struct directory *directory);

/*
 * Watches the directory at `path`, and sets *directory to its node. The node of a directory that
 * was not in the map is detached. Sets NULL if the directory has vanished or cannot be read.
 */
MUST_USE bool directory_map_watch(struct directory_map *map, const char *path,
                                  struct directory **directory, struct error *err);

/* Returns true if `directory` is `ancestor` or lies below it. */
bool directory_is_within(const struct directory *directory, const struct directory *ancestor);

/* Makes `directory` a child of `parent`, which must not have a child of that name yet. */
void directory_attach(struct directory *directory, struct directory *parent, const char *name);

/* Takes a directory from its parent, if it has one. All that is below it stays watched. */
void directory_detach(struct directory *directory);

/* Stops watching the directory and all that is below it, and frees their nodes. */
void directory_map_remove(struct directory_map *map, struct directory *directory);

/* Removes all the directories, and closes the queue. */
void directory_map_free(struct directory_map *map);

/* Stops watching every directory. The map must still be freed. */
void directory_map_clear(struct directory_map *map);
