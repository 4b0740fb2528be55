/*
 * Path helpers for the workspace's handlers. They turn the paths that clients send into absolute
 * ones, create directories, and turn a failed file operation into an error for the client. Any
 * thread may call them.
 */
#pragma once

#include "common/process/account.h"

/*
 * Sets *path to the absolute form of `given`, without "." or ".." components; the caller frees it.
 * "~" and relative paths refer to `home`. Only the text is examined, so symbolic links are not
 * followed. Fails with ERROR_INVALID if `given` is too long or starts with "~name".
 */
MUST_USE bool path_resolve(const char *given, const char *home, char **path, struct error *err);

/* Returns a pointer to the last component of a resolved path. For the root, that is "/". */
const char *path_basename(const char *path);

/* Returns the directory that contains a resolved path. The caller frees the result. */
char *path_parent(const char *path);

/* Returns true if the path exists. Follows symbolic links, with the calling thread's rights. */
bool path_exists(const char *path);

/*
 * Returns true if removing `path` would take `directory` away: that is, if `path` is the directory,
 * or one above it, or a symbolic link in the path `directory`. Files are compared by their inodes,
 * so the spelling of `path` does not matter. If `path` is a symbolic link, it is not followed.
 */
bool path_leads_to(const char *path, const char *directory);

/*
 * Creates the directory `path` and any missing parents, like `mkdir -p`, and gives the new ones to
 * `owner`. Succeeds without a change if `path` exists, even if it is not a directory.
 */
MUST_USE bool path_make_directories(const char *path, const struct account *owner,
                                    struct error *err);

/*
 * Fills *err with "cannot VERB PATH", the description of `errnum`, and the error kind that suits
 * `errnum`. If the path is in SANDBOX_HOME (home.h) and that is unusable, adds how to create it.
 */
void path_error_fill(struct error *err, int errnum, const char *verb, const char *path);

/* Calls path_error_fill with errno and evaluates to false, for `return path_error(...)`. */
#define path_error(err, verb, path) (path_error_fill(err, errno, verb, path), error_failure())

/*
 * Works like path_error, for a path that was expected to exist. ENOTDIR is reported as "not found",
 * since a path that leads through a regular file does not exist.
 */
#define path_lookup_error(err, verb, path)                                                         \
    (path_error_fill(err, errno == ENOTDIR ? ENOENT : errno, verb, path), error_failure())
