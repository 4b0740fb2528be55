/*
 * Copies a sandbox's files, with their modes, times, extended attributes, holes and hard links, and
 * with overlayfs's whiteouts. `cp -a` would not do, because it cannot share the unchanged files
 * with an earlier copy, and would follow links in the target.
 *
 * The process must have root's rights over both trees. It blocks.
 */
#pragma once

#include "gateway/storage/tree_walk.h"

struct tree_copy_spec {
    int target_fd;     /* a directory; what it has already is kept, and other mounts are skipped */
    bool keeps_owners; /* or else the copies belong to this process */

    /*
     * An index is a directory with a hard link to each copied file, named by the original's
     * fingerprint (fingerprints.h). A file that is in the earlier index is linked, and not copied.
     * Each may be -1.
     */
    int index_fd;
    int earlier_index_fd;
};

MUST_USE bool tree_copy(const struct tree_entry *root, struct tree_copy_spec spec,
                        struct error *err);
