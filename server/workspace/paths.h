/* Paths as the SDKs give them, and what goes wrong with them. Any thread may call these. */
#pragma once

#include "common/process/account.h"

/* Absolute, without . or .., and for the caller to free. `home` is for ~ and relative paths. */
MUST_USE bool path_resolve(const char *given, const char *home, char **path, struct error *err);

/* Each takes a resolved path. The caller frees the parent. */
const char *path_name(const char *path);
char *path_parent(const char *path);

/* Follows links, with this thread's rights. */
bool path_exists(const char *path);

/* Makes a directory and all above it, unless they are there. `owner` gets the new ones. */
MUST_USE bool path_make_directories(const char *path, const struct account *owner,
                                    struct error *err);

/* The formatting half of path_failure. */
void path_explain(struct error *err, int errnum, const char *verb, const char *path);

/* "cannot VERB PATH", with errno's description and the kind that suits it. Gives false. */
#define path_failure(err, verb, path) (path_explain(err, errno, verb, path), error_failure())

/* The same, for a path that should be there. One that leads through a file is not. */
#define path_lookup_failure(err, verb, path)                                                       \
    (path_explain(err, errno == ENOTDIR ? ENOENT : errno, verb, path), error_failure())
