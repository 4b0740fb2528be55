/*
 * Walks, removes and moves whole directory trees, for the file system calls and the watchers. These
 * functions block, so call them on a worker thread.
 */
#pragma once

#include "common/process/account.h"

#include <sys/stat.h>

/*
 * Checks that `path` is a readable directory, or a symbolic link to one. Fails with ERROR_NOT_FOUND
 * if the path does not exist, and with ERROR_INVALID if it is another kind of file. The error's
 * text starts with "cannot VERB PATH".
 */
MUST_USE bool tree_check_directory(const char *path, const char *verb, struct error *err);

/* Receives one file of a walk, with its lstat result. Returning false makes the walk fail. */
typedef bool tree_visit(void *arg, const char *path, const struct stat *info, struct error *err);

/*
 * Calls `visit` for every file below the directory `path`, down to `depth` levels; 0 counts as 1.
 * Files come in the order of their names, and each directory comes before its contents. The walk
 * follows no symbolic link below `path`. It skips files that vanish, the contents of directories
 * that it may not read, and the temporary names of atomic files (atomic_file.h).
 */
MUST_USE bool tree_walk(const char *path, long depth, tree_visit *visit, void *arg,
                        struct error *err);

/*
 * Removes a file or a whole directory, like `rm -rf`, and succeeds if `path` does not exist. After
 * a failure, part of the tree may be gone.
 */
MUST_USE bool tree_remove(const char *path, struct error *err);

/*
 * Renames `source` to `destination`, and creates the destination's missing parents for `owner`.
 * Between file systems, it copies the tree for `owner` and then removes the source. If that copy
 * fails, the source is intact, and a partial copy may remain.
 */
MUST_USE bool tree_move(const char *source, const char *destination, const struct account *owner,
                        struct error *err);
