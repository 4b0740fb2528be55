/*
 * A temporary directory for what MCP's tools keep in files: long output, large images and
 * checkpoints. It belongs to the kernels' user, so that cells can read it, and it is made at its
 * first use.
 */
#pragma once

#include "common/process/account.h"

/* Set `account`, which may be NULL, and zero the rest. */
struct scratch {
    const struct account *account;
    char *directory;
    struct list outputs; /* the paths from scratch_create_output, oldest first */
    int output_count;
};

/* Removes the directory and its files. */
void scratch_free(struct scratch *scratch);

/* Sets *path, which the caller frees, to that of a file in the directory. */
MUST_USE bool scratch_path(struct scratch *scratch, const char *name, char **path,
                           struct error *err);

/*
 * Creates a file with a new name, and removes the oldest such file if there are many. Returns the
 * descriptor and sets *path, which the caller frees, or else returns -1.
 */
int scratch_create_output(struct scratch *scratch, const char *extension, char **path);
