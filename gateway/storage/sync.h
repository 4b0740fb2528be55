/*
 * Makes changes to the store survive a power cut. A commit alone survives only the death of the
 * process, so that it never waits for the disk.
 *
 * To store something for good: write its files, sync STORE_FILES, commit its record, and sync
 * STORE_RECORDS. Remove the files that it replaces only after that.
 */
#pragma once

#include "common/process/worker_pool.h"
#include "gateway/storage/store.h"

enum store_part {
    STORE_RECORDS, /* with the names of the layers and the volumes */
    STORE_FILES,   /* the whole file system */
};

/* Blocks. Any thread may call it. */
MUST_USE bool store_sync(const struct store *store, enum store_part part, struct error *err);

/* `err` is NULL on success. */
typedef void store_synced(void *arg, const struct error *err);

/* Runs store_sync on a worker, and then calls `synced` from the event loop. */
void store_sync_on_worker(const struct store *store, struct worker_pool *workers,
                          enum store_part part, store_synced *synced, void *arg);
