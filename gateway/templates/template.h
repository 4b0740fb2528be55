/*
 * Templates, in E2B's sense: a template describes one kind of sandbox, and a client names the
 * template that it wants in Sandbox.create(). This module reads the templates from the JSON file
 * given as --templates, whose format is in docs/reference/gateway.md. Those are loaded once, when
 * the gateway starts, and outlive every sandbox. catalog.h has the templates that clients build.
 */
#pragma once

#include "common/process/limits.h"
#include "gateway/network/routes.h"
#include "gateway/storage/layers.h"
#include "support/list.h"

#include <jansson.h>

enum {
    TEMPLATE_MAX_ALLOWED_RANGES = 64,
    TEMPLATE_DEFAULT_DISK_MB = 10240, /* for files on disk */
};

struct sandbox_template {
    struct list names;     /* in lower case; only the built-in template can have more than one */
    char *image;           /* the name of a stored image; NULL for a host template */
    char *python;          /* the path of the host's Python that sandboxes use */
    struct list preload;   /* modules that Python contexts have imported from the start */
    struct list variables; /* environment variables, as NAME=value */
    struct list folders;   /* directories of the host that sandboxes see read-only */
    struct list writable_folders; /* those among `folders` that they can change after all */
    char *files;                  /* a directory whose contents the home starts with; may be NULL */
    struct limits limits;         /* for each sandbox as a whole */
    int disk_mb;                  /* the limit on a sandbox's files */
    int pool_size;                /* how many spare sandboxes to keep ready */
    bool has_default_disk_mb;
    bool has_files_on_disk; /* or else in memory */
    bool has_shared_fork_server;

    /* Addresses of the host or of private networks that sandboxes may reach nevertheless. */
    struct ipv4_range allowed_ranges[TEMPLATE_MAX_ALLOWED_RANGES];
    size_t allowed_range_count;
    json_t *network; /* a policy (network/policy.h) that its sandboxes cannot widen; may be NULL */

    /* Only for an image; see image_template.h. */
    struct layer layer;
    json_t *config;
    struct list registry_variables;
    char *files_copy; /* of `files`, which the sandboxes can read; may be NULL */

    /* Only for a template that a client has built. */
    char *id;
    char *build_id;

    /* Empty until mounts_prepare (mounts.h) fills them. An image has only the last two. */
    struct list bwrap_options;
    struct list missing_preload; /* the modules of `preload` that are not installed */
    struct list visible_paths;   /* host paths that are mounted at the same path in a sandbox */
    struct list mount_sources;   /* the real host path of each mount */
    struct list mount_targets;   /* and, at the same index, its path in a sandbox */
    struct list hidden_files;    /* host paths that sandboxes must not read; see hidden_files.h */
    char *etc_directory;         /* on the host; see etc.h */
};

/* All of a gateway's templates. It owns them and their strings. A zeroed struct is empty. */
struct templates {
    struct sandbox_template *items;
    size_t count;
};

/*
 * Loads the templates in the file at `path`, which may be NULL for no file. Then adds a built-in
 * template for those of the SDKs' default names, "code-interpreter-v1" and "base", that the file
 * does not define.
 *
 * `defaults` supplies the Python, preloads, limits, disk size and pool size of a template that does
 * not set its own. Its image is only for the SDKs' default names. A disk_mb of 0 there stands for
 * TEMPLATE_DEFAULT_DISK_MB on disk, and for sizes_usual_tmpfs_mb in memory. The caller frees
 * `templates` with templates_free, even after a failure.
 */
MUST_USE bool templates_load(const char *path, const struct sandbox_template *defaults,
                             struct templates *templates, struct error *err);

/*
 * Does the same as templates_load, from the file's parsed contents, which may be NULL. Relative
 * paths in `document` start from `directory`.
 */
MUST_USE bool templates_read(json_t *document, const char *directory,
                             const struct sandbox_template *defaults, struct templates *templates,
                             struct error *err);

/*
 * Finds a template by name, ignoring letter case and surrounding white space. *found points into
 * `templates`. Fails with ERROR_NOT_FOUND and a message that lists the known names.
 */
MUST_USE bool templates_find(const struct templates *templates, const char *name,
                             const struct sandbox_template **found, struct error *err);

void templates_free(struct templates *templates);

/* Frees what one template holds. */
void template_free(struct sandbox_template *template);
