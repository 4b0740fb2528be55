/*
 * A volume is a directory that outlives sandboxes, and that several may mount at once. A process
 * that uses one holds a lock on it, which keeps it from being removed. These functions see only the
 * volumes of store->owner, and sync nothing (sync.h).
 */
#pragma once

#include "gateway/storage/store.h"

/* A locked volume. A zeroed struct stands for none, and is safe to close. */
struct volume {
    char *id;
    char *name;
    char *token; /* a client needs this for the volume's files */
    char *root;  /* the path of those files */
    int lock_fd;
};

/* Fails with ERROR_INVALID if the name is malformed or taken. */
MUST_USE bool volume_create(struct store *store, const char *name, struct volume *volume,
                            struct error *err);

/* These two fail with ERROR_NOT_FOUND, also if `store` is NULL. */
MUST_USE bool volume_open(struct store *store, const char *id, struct volume *volume,
                          struct error *err);
MUST_USE bool volume_open_by_name(struct store *store, const char *name, struct volume *volume,
                                  struct error *err);

void volume_close(struct volume *volume);

/*
 * Deletes an open volume's record, and keeps the volume locked. Fails with ERROR_CONFLICT if
 * something else uses it, or a paused sandbox mounts it. Call volume_delete_files once that is
 * synced.
 */
MUST_USE bool volume_delete_record(struct store *store, struct volume *volume, struct error *err);
void volume_delete_files(struct store *store, const struct volume *volume);

/* Removes the files of volumes that have no record. */
MUST_USE bool volumes_collect(struct store *store, struct error *err);

/* Sizes, which count towards the store's limit. A failure to record one is only logged. */

void volume_add_size(struct store *store, const char *id, long long change_bytes);

/* Records that the volume's size is unknown from now on, since a sandbox mounts it. */
void volume_mark_mounted(struct store *store, const char *id);

/* Opens the volume whose size has been unknown for longest. Returns false if there is none. */
bool volume_open_stalest(struct store *store, struct volume *volume);

/* Returns true if nothing but `volume` has it locked. */
bool volume_is_unused(const struct volume *volume);

/* Unless `is_final`, the volume will be measured again. */
void volume_set_size(struct store *store, const char *id, long long size_bytes, bool is_final);
