/*
 * Saves a frozen sandbox's own files in a directory that is to become a layer, and copies them into
 * a new sandbox. This runs in cellrun-storage and cellrun-container. The directory has:
 *
 *     root/         the files
 *     index/        for the next save to link to (tree_copy.h); only if `keeps_index`
 *     fingerprint   of the files as they were in the sandbox; likewise
 */
#pragma once

#include "support/error.h"

struct save_spec {
    int source_fd;          /* may be opened with O_PATH, as may each `target_fd` below */
    int mount_namespace_fd; /* the sandbox's, if the source is its root and in memory; else -1 */
    const char *directory;  /* does not exist yet */
    const char *earlier_directory; /* of the sandbox's previous save; "" for none */
    const char *const *excluded;   /* as for tree_walk.h */
    long long max_bytes;
    bool keeps_index;
};

/* What *size_bytes is set to if the earlier save is still up to date. Nothing is written then. */
enum {
    SAVED_FILES_UNCHANGED = -1
};

/* Changes this process's user namespace, unless it is root. */
MUST_USE bool saved_files_save(struct save_spec spec, long long *size_bytes, struct error *err);

/* Copies the files as they are, for an overlay's upper directory. Takes root's rights. */
MUST_USE bool saved_files_copy(const char *directory, int target_fd, struct error *err);

/*
 * Copies the files into the root of a host template's sandbox, and gives them to its owner. Changes
 * this process's credentials.
 */
MUST_USE bool saved_files_restore(const char *directory, int target_fd, struct error *err);
