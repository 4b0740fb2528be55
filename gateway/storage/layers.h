/*
 * A layer is a directory of files that never changes. It is a whole root, or else holds overlayfs's
 * record of the changes to its parent layer. A process that uses a layer holds a lock on it. That
 * keeps the layer and its ancestors in the store, even if no record refers to them any more.
 */
#pragma once

#include "gateway/storage/store.h"

enum {
    LAYER_MAX_DEPTH = 128 /* the names of about 200 layers would fill the options of a mount */
};

/* A locked layer. A zeroed struct stands for none, and is safe to release. */
struct layer {
    struct list stack; /* its id, and then those of its ancestors */
    int lock_fd;
};

static inline const char *layer_id(const struct layer *layer)
{
    return layer->stack.items[0];
}

/* Replaces *layer by the layer `id`. Fails with ERROR_NOT_FOUND if that has been removed. */
MUST_USE bool layer_acquire(struct store *store, const char *id, struct layer *layer,
                            struct error *err);

/*
 * Moves a scratch `directory`, whose files are in its subdirectory `root`, into the store. Replaces
 * *layer by the new layer. `parent_id` is NULL for a whole root. `size_bytes` counts towards the
 * store's limit. Syncs nothing (sync.h).
 */
MUST_USE bool layer_add(struct store *store, const char *directory, const char *parent_id,
                        long long size_bytes, struct layer *layer, struct error *err);

/* Returns the size that layer_add was given, or 0 if there is no such layer. */
long long layer_size_bytes(struct store *store, const char *id);

void layer_release(struct layer *layer);

/*
 * Releases a layer, and removes it and its ancestors, as far as they are neither locked nor needed.
 * Logs a failure. Accepts a zeroed layer.
 */
void layer_release_and_collect(struct store *store, struct layer *layer);

/*
 * Removes every layer that is neither locked nor needed by a record. Adds their number to *count.
 */
MUST_USE bool layers_collect(struct store *store, size_t *count, struct error *err);
