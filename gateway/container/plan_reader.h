/* The plan of cellrun-container, as C values. isolation/plan.h describes the members. */
#pragma once

#include "support/error.h"

#include <jansson.h>

/*
 * The document that the fields borrow from lasts as long as the process. The flags are ints for
 * jansson.
 */
struct plan {
    int fd_count;          /* the descriptors below this number are for the sandbox */
    const char *directory; /* NULL if the files are in memory */
    const char *mount_point;
    int disk_mb;
    int has_loop_device;
    json_t *volumes; /* may be NULL */

    struct {
        json_t *command; /* NULL for an image */
        const char *account;
        int user_namespace_fd;
    } bubblewrap;

    struct {
        const char *layers_directory;
        json_t *layers;
        const char *programs;
        const char *python;
        const char *runtime;
        int is_gvisor;
        int shm_mb;
        json_t *mounts;
        json_t *hidden_paths;
        json_t *guest;
        const char *saved_files;
        const char *boot_id;
        int makes_layer;
        int merges_layers;
    } image;
};

/* Reads the plan from `fd`, and closes that. */
MUST_USE bool plan_read(int fd, struct plan *plan, struct error *err);

/* Returns the string at `index` in an array. */
static inline const char *plan_item(const json_t *array, size_t index)
{
    return json_string_value(json_array_get(array, index));
}
