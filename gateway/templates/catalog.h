/*
 * All the templates that a client can name: those of the gateway's settings (template.h), and those
 * in the store. A built template takes its other settings, such as its network and its pool, from
 * "base".
 */
#pragma once

#include "gateway/storage/template_records.h"
#include "gateway/templates/planner.h"

struct catalog {
    /* The owner sets these, which are borrowed, and zeroes the rest. */
    const struct templates *configured;
    struct planner *planner;

    /* Private to catalog.c: holds the registry settings of built templates, once there is one. */
    struct sandbox_template shared;
};

void catalog_free(struct catalog *catalog);

/*
 * Finds the image of one of the configured templates, and makes the template ready for use. Blocks.
 */
MUST_USE bool catalog_prepare_image(struct catalog *catalog, struct sandbox_template *template,
                                    struct error *err);

/* Sets *store to the store, or to NULL if the state directory has none yet. */
MUST_USE bool catalog_existing_store(struct catalog *catalog, struct store **store,
                                     struct error *err);

/*
 * Looks up a name. Sets either *configured, or *build_id, which the caller frees, and leaves the
 * other NULL. Fails with ERROR_NOT_FOUND and a message that lists the configured names.
 */
MUST_USE bool catalog_find(struct catalog *catalog, const char *name,
                           const struct sandbox_template **configured, char **build_id,
                           struct error *err);

/*
 * Fills the zeroed *template for a build. It gets a layer and a config only if the build is ready.
 * The caller frees it with template_free, even after a failure.
 */
MUST_USE bool catalog_load(struct catalog *catalog, const char *build_id,
                           struct sandbox_template *template, struct error *err);

/*
 * Finds the settings of built templates, without an image. They suit an image sandbox's saved
 * files.
 */
MUST_USE bool catalog_unnamed_template(struct catalog *catalog,
                                       const struct sandbox_template **template, struct error *err);

/* Returns the template "base". */
const struct sandbox_template *catalog_base(const struct catalog *catalog);

/* Returns the limit on the files of a built template's sandboxes. */
int catalog_built_disk_mb(const struct catalog *catalog);

/* Removes the layers that nothing needs any more. A failure is only logged. */
void catalog_collect_layers(struct catalog *catalog);
