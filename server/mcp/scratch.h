/*
 * A temporary directory for what MCP's tools keep in files: long output, large images and
 * checkpoints. It belongs to the kernels' user, so that cells can read it, and it is made at its
 * first use.
 */
#pragma once

#include "common/process/account.h"

/* Past these counts, a new file replaces the oldest of its kind. */
enum {
    SCRATCH_MAX_TEXT_FILES = 16,
    SCRATCH_MAX_IMAGE_FILES = 100,
};

/* Set `account`, which may be NULL, and zero the rest. */
struct scratch {
    const struct account *account;
    char *directory;
    struct list text_paths; /* oldest first */
    struct list image_paths;
    int output_count;
};

/* Removes the directory and its files. */
void scratch_free(struct scratch *scratch);

/* Sets *path, which the caller frees, to that of a file in the directory. */
MUST_USE bool scratch_path(struct scratch *scratch, const char *name, char **path,
                           struct error *err);

/*
 * Each creates a file with a new name. It returns the descriptor and sets *path, which the caller
 * frees, or else returns -1.
 */
int scratch_create_text(struct scratch *scratch, char **path);
int scratch_create_image(struct scratch *scratch, const char *extension, char **path);
