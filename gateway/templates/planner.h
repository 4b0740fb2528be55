/*
 * Makes the plans (isolation/plan.h) of sandboxes whose files are on disk, and holds what those
 * share: the store and the OCI runtime. Neither is touched until it is needed, so a gateway that
 * has only host templates in memory needs neither.
 */
#pragma once

#include "gateway/isolation/host.h"
#include "gateway/templates/template.h"

struct planner {
    /* The owner sets these, which are borrowed, and zeroes the rest. */
    struct host *host;
    const char *state_dir; /* NULL if there is no home to have one in */
    const char *runtime;   /* a name or a path */

    struct store *store; /* NULL until planner_open_store */

    /* Private to planner.c. */
    char *mount_point;
    bool has_checked_disks;
    bool has_loop_devices;
    char *runtime_path; /* NULL until planner_check_images */
};

/* Each of these three calls the previous one first, and does nothing once it has succeeded. */

MUST_USE bool planner_open_store(struct planner *planner, struct error *err);

/* Call it before planner_plan_disk. Logs a warning if the limits on disks have to be polled. */
MUST_USE bool planner_check_disks(struct planner *planner, struct error *err);

/*
 * Call it before planner_plan_image. Fails if a program is missing, and logs what images lack here.
 */
MUST_USE bool planner_check_images(struct planner *planner, struct error *err);

bool planner_uses_gvisor(const struct planner *planner);

/* Returns a new plan for a host template's sandbox. */
json_t *planner_plan_disk(struct planner *planner, int disk_mb);

/*
 * Returns where bubblewrap finds the volume whose files are at `root`. The caller frees the path.
 * If cellrun-container must mount the volume there, adds that to *plan, which may be NULL before.
 */
char *planner_plan_volume(struct planner *planner, json_t **plan, const char *root);

/* What an image sandbox is to do. gateway/guest/guest.h describes `action` and `args`. */
struct image_task {
    const char *sandbox_id;
    const char *action; /* NULL to merge the template's layers into one, and run nothing */
    const struct list *args;
    const char *files; /* a directory to mount at IMAGE_FILES_PATH, or NULL */
    int shm_mb;
    bool makes_layer;

    /* For a sandbox that starts from saved files. Each may be NULL. */
    const struct layer *layer; /* in place of the template's */
    json_t *config;            /* likewise */
    const char *saved_files;   /* as in plan.h */
    const char *boot_id;       /* likewise */
};

/* Returns a new plan. */
json_t *planner_plan_image(struct planner *planner, const struct sandbox_template *template,
                           struct image_task task);

/* Adds a writable mount to an image's plan. */
void planner_add_image_volume(json_t *plan, const char *root, const char *target);

/* Returns the plan's `directory`, which the plan owns, or NULL. */
const char *planner_directory_of(const json_t *plan);

/*
 * Removes the files of a sandbox that has ended, in the background, and frees its plan. Accepts
 * NULL.
 */
void planner_discard(struct planner *planner, json_t *plan);

/* Closes the store, and waits until the sandboxes' files are removed. */
void planner_free(struct planner *planner);
