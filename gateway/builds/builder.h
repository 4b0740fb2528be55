/*
 * Runs a gateway's builds of templates. A few run at a time, and the others wait in order of
 * arrival. Clients follow a build only through the store's records.
 */
#pragma once

#include "gateway/sandboxes/sandbox_pool.h"

/* The pointers are borrowed for the life of the builder. */
struct builder_settings {
    struct catalog *catalog;
    struct sandbox_pool *pool;
    int max_builds;
    int timeout_ms;   /* for one build, once it runs; 0 for none */
    int max_image_mb; /* for a pulled image, and for the files of one COPY */
};

struct builder;

struct builder *builder_new(struct builder_settings settings);

/*
 * Starts a build that the records have as waiting, with the steps in `body`. If the body is
 * refused, the build is recorded as failed.
 */
MUST_USE bool builder_start(struct builder *builder, const char *build_id, struct span body,
                            struct error *err);

/*
 * Fails the builds of one template, or all builds if `template_id` is NULL. `why` must be static.
 */
void builder_cancel(struct builder *builder, const char *template_id, const char *why);

/* Returns false once the processes of all builds are gone. */
bool builder_is_busy(const struct builder *builder);

/* Frees the builder. Builds that are left are killed, without waiting. */
void builder_free(struct builder *builder);
