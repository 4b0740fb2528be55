/*
 * Tells whether a frozen sandbox's files have changed since an earlier look, without reading most
 * of them. A file's fingerprint is made of its inode number and its change time. Writes through a
 * memory map need more:
 *
 * - A file that is open for writing may be mapped, so its contents are hashed too.
 * - tmpfs does not always note such a write even afterwards. It does note the mapping as an access,
 *   so the access time counts there. That needs a mount with strictatime.
 */
#pragma once

#include "gateway/storage/tree_walk.h"

/* Returns true if the fingerprints of files on the mount of `fd` show every change. */
bool fingerprints_are_reliable(int fd);

/* Sets *fingerprint to a text that is fit for a file's name. The caller frees it. */
MUST_USE bool fingerprint_of_file(const struct tree_entry *entry, int fd, char **fingerprint,
                                  struct error *err);

enum {
    TREE_FINGERPRINT_SIZE = 32 + 1 /* hex digits, and a NUL */
};

struct tree_summary {
    char fingerprint[TREE_FINGERPRINT_SIZE];
    long long size_bytes; /* about what a copy would take */
};

MUST_USE bool fingerprint_of_tree(const struct tree_entry *root, struct tree_summary *summary,
                                  struct error *err);
