/*
 * The state directory: what a gateway keeps from one run to the next. Several gateways may use one
 * at the same time. Its file `version` holds the number of its format.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <sys/types.h>

/* Returns the path to use without --state-dir, or NULL if there is no home. The caller frees it. */
char *state_dir_default_path(void);

/* Makes a directory and any missing ones above it, private to this user. */
MUST_USE bool state_dir_make_directories(const char *path, struct error *err);

/*
 * Makes the directory `name` in the state directory at `root`, and any directory above that is
 * missing, all private to this user. Then waits until no other gateway has `root` locked. Sets
 * *lock_fd to a descriptor whose closing ends the lock. Fails if a later release has written
 * `root`.
 */
MUST_USE bool state_dir_lock(const char *root, const char *name, int *lock_fd, struct error *err);

/*
 * Replaces the file at `path`, in a locked state directory, so that readers see either the old file
 * or all of the new one. Writes nothing if the file has those bytes already.
 */
MUST_USE bool state_dir_write_file(const char *path, struct span bytes, mode_t mode,
                                   struct error *err);
