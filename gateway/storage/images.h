/* The store's images: named roots, from which templates start. */
#pragma once

#include "gateway/storage/layers.h"

#include <jansson.h>

/* A zeroed image is safe to free. */
struct image {
    struct layer layer;
    json_t *config; /* see templates/image_template.h */
    bool is_pulled; /* its name is a reference to a registry */
};

/*
 * Checks that `typed` is a name or a registry reference, such as ghcr.io/team/app:1.0. Sets *name,
 * which the caller frees, to the form under which the image is stored.
 */
MUST_USE bool image_parse_name(const char *typed, char **name, struct error *err);

/* Returns the registry's host and port in a name from image_parse_name. The caller frees it. */
char *image_registry(const char *name);

/* Fills the zeroed *image. Fails with ERROR_NOT_FOUND if the store has no image of that name. */
MUST_USE bool image_find(struct store *store, const char *name, struct image *image,
                         struct error *err);

/* Records the image, in place of any other of that name. */
MUST_USE bool image_save(struct store *store, const char *name, const struct image *image,
                         long long size_bytes, struct error *err);

/* Removes the record. The files stay while a template or a sandbox needs them. */
MUST_USE bool image_remove(struct store *store, const char *name, struct error *err);

void image_free(struct image *image);

/* Appends three columns for each image: its name, its size in MB, and when it was stored. */
MUST_USE bool images_list(struct store *store, struct list *columns, struct error *err);

/*
 * Removes the builds that have no tag, the cached steps and layers that no other build or image
 * needs, and the uploads that are over an hour old. Sets *layer_count to the layers removed.
 */
MUST_USE bool images_prune(struct store *store, size_t *layer_count, struct error *err);
