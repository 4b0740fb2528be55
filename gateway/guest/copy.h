/* Copies files within a sandbox, and gives them an owner. */
#pragma once

#include "support/error.h"

#include <sys/types.h>

struct copy_spec {
    uid_t uid;
    gid_t gid;
    mode_t mode; /* 0 to keep that of each source */
};

/* Makes a directory and those that lead to it. The new ones get the spec's owner. */
MUST_USE bool copy_make_directory(const char *path, struct copy_spec spec, struct error *err);

/*
 * Copies `source` to `target`. A directory's contents are merged into the target. Directories that
 * exist keep their owner and mode, and other entries are replaced.
 */
MUST_USE bool copy_tree(const char *source, const char *target, struct copy_spec spec,
                        struct error *err);
