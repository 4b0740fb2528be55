/*
 * The store of images and built templates: the directory `images` in the state directory. Several
 * processes may use it at once, and any of them may be killed at any time.
 *
 *     records.db       the records, in SQLite; store.c has the tables
 *     layers/ID/root   the files of one layer (layers.h)
 *     uploads/HASH     an archive for a build's COPY step
 *     tmp/NAME         the scratch directory of one process, which holds a lock on it
 *
 * All files are first written in a scratch directory, and then renamed into place. A scratch
 * directory is removed when its process ends, or else by the next process that opens the store.
 */
#pragma once

#include "gateway/storage/database.h"
#include "gateway/storage/id_map.h"

/* The program that unpacks and removes files (storage_main.c). It lies beside the others. */
#define STORAGE_PROGRAM "cellrun-storage"

/* Other modules only read the fields. */
struct store {
    sqlite3 *database;
    struct id_map id_map;
    char *state_dir;
    char *layers_directory;
    char *uploads_directory;
    char *scratch_directory;

    /* Private to store.c. */
    int scratch_fd;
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

/* Returns an unused path in the scratch directory. The caller frees it. */
char *store_scratch_path(struct store *store);

/* Takes a file or a directory away from its path at once, and removes it in the background. */
void store_discard(struct store *store, const char *path);

/* Appends the names in one of the store's directories. */
void store_list_directory(const char *path, struct list *names);
