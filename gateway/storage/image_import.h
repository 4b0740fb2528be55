/* Brings an image into the store. Both calls block, and print their progress on stderr. */
#pragma once

#include "gateway/storage/images.h"

/*
 * Stores `source` under `name`. The source is a directory or a tar archive of a root, or anything
 * that skopeo reads, such as oci-archive:PATH. Fails if it expands past `max_mb`.
 */
MUST_USE bool image_import(struct store *store, const char *name, const char *source, int max_mb,
                           struct error *err);

/* Stores the image that `name` refers to in a registry, under that name. */
MUST_USE bool image_pull(struct store *store, const char *name, int max_mb, struct error *err);
