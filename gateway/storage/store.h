/*
 * The store of images, templates, paused sandboxes, volumes and secrets: the directory `images` in
 * the state directory. Several processes may use it at once, and any of them may be killed at any
 * time.
 *
 *     records.db       the records, in SQLite; store.c has the tables
 *     layers/ID/root   the files of one layer (layers.h)
 *     uploads/HASH     an archive for a build's COPY step
 *     volumes/ID/root  the files of one volume (volumes.h)
 *     holder.lock      locked by the one gateway that has the lasting paused sandboxes and volumes
 *     tmp/NAME         the scratch directory of one process, which holds a lock on it
 *
 * All files are first written in a scratch directory, and then renamed into place. A scratch
 * directory is removed when its process ends, or else by the next process that opens the store.
 */
#pragma once

#include "gateway/storage/database.h"
#include "gateway/storage/id_map.h"

#include <sys/queue.h>

#define STORE_FULL_MESSAGE                                                                         \
    "the store has no room for this under --max-store-mb; delete paused sandboxes, snapshots or "  \
    "volumes"

/*
 * The program that unpacks, copies and removes files (storage_main.c). It lies beside the others.
 */
#define STORAGE_PROGRAM "cellrun-storage"

/* Other modules only read the fields. */
struct store {
    sqlite3 *database;
    struct id_map id_map;
    char *state_dir;
    char *directory;
    char *layers_directory;
    char *uploads_directory;
    char *volumes_directory;
    char *scratch_directory;
    const char *owner;             /* of the paused sandboxes and volumes that this process sees */
    LIST_HEAD(, storage_job) jobs; /* private to storage_job.c */

    /* Private to store.c. */
    int scratch_fd;
    int holder_fd;
    pid_t cleaner;
    unsigned long name_count;
};

/* Returns true if `state_dir`, which may be NULL, has a store. */
bool store_exists(const char *state_dir);

/*
 * Opens the store, and makes it if need be. Fails if a later release has written it, or if its
 * layers were stored with other ids than this process has. `state_dir` is NULL if there is no home.
 */
MUST_USE bool store_open(const char *state_dir, struct store **out, struct error *err);

/* Closes the store, and waits until the scratch directory is removed. Accepts a pointer to NULL. */
void store_closep(struct store **store);

/* Makes this process the store's holder. Returns false if another process is that. */
bool store_hold(struct store *store);

bool store_has_holder(const struct store *store);

/* From now on, this process has paused sandboxes and volumes of its own, which end with it. */
void store_make_temporary(struct store *store);

/*
 * Tells how much more the saved sandboxes and volumes may take under a limit. It may be negative.
 */
MUST_USE bool store_room_bytes(struct store *store, int max_mb, long long *room_bytes,
                               struct error *err);

/* Returns an unused path in the scratch directory. The caller frees it. */
char *store_scratch_path(struct store *store);

/* Takes a file or a directory away from its path at once, and removes it in the background. */
void store_discard(struct store *store, const char *path);

/* Appends the names in one of the store's directories. */
void store_list_directory(const char *path, struct list *names);

/* Appends the names in the directory `table` that are no id in the table of the same name. */
MUST_USE bool store_list_unrecorded(struct store *store, const char *table, struct list *names,
                                    struct error *err);

/* Calls flock on a directory. Returns a descriptor that holds the lock, or -1 with errno set. */
int store_lock_directory(const char *path, int operation);
