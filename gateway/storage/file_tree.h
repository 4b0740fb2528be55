/*
 * Removes and measures directories that a sandbox or an archive has filled. Such a tree may have
 * any depth, owners and modes, so coreutils do the work, as root in `namespace_fd` (id_map.h). That
 * is 0 if this process has root's rights over the files already. Both calls block.
 */
#pragma once

#include "support/error.h"

MUST_USE bool file_tree_remove(const char *path, int namespace_fd, struct error *err);

/* Returns the disk space that the tree takes. Files that vanish meanwhile are left out. */
long long file_tree_size_bytes(const char *path, int namespace_fd);
