/* Whole trees of files. These block, so they are for chores. */
#pragma once

#include "common/process/account.h"

#include <sys/stat.h>

/* Follows a link. A missing path is ERROR_NOT_FOUND, and any other file ERROR_INVALID. */
MUST_USE bool tree_check_directory(const char *path, const char *verb, struct error *err);

typedef bool tree_visit(void *arg, const char *path, const struct stat *info, struct error *err);

/*
 * Visits what is below `path`, down to `depth` levels, by name, and each directory before its
 * contents. It follows no link, and passes over what vanishes or cannot be read.
 */
MUST_USE bool tree_walk(const char *path, long depth, tree_visit *visit, void *arg,
                        struct error *err);

/* Succeeds if nothing is there. */
MUST_USE bool tree_remove(const char *path, struct error *err);

/* Makes the destination's parents for `owner`. Between file systems it copies, and then removes. */
MUST_USE bool tree_move(const char *source, const char *destination, const struct account *owner,
                        struct error *err);
