/*
 * Writes a file so that readers see either all of its new content or none. The content goes to an
 * unnamed file (O_TMPFILE), which takes the target's place in one step when it is committed.
 * Uploads and moves between file systems use this module. Its functions block, and any thread may
 * call them.
 */
#pragma once

#include "common/process/account.h"
#include "support/buffer.h"

#include <stdint.h>

/* A file that is being written. Initialize it to ATOMIC_FILE_EMPTY. */
struct atomic_file {
    int fd;               /* -1 once the writing has been finished */
    char *target;         /* the final path, with symbolic links followed */
    char *temporary_path; /* NULL while the file has no temporary name */
    char *directory; /* the nearest directory above `target` that existed; the content is there */
    const struct account *owner;
    bool is_new; /* nothing was at `target` when the file was opened */
    mode_t mode; /* applied by the commit; the caller may change it until then */
};

#define ATOMIC_FILE_EMPTY ((struct atomic_file){.fd = -1})

/* Fails with ERROR_NO_SPACE if the file system that `path` would be on has under `size` bytes free.
 */
MUST_USE bool atomic_file_check_room(const char *path, int64_t size, struct error *err);

/*
 * Starts a file that will appear at `path`. Nothing is visible until the commit, which also creates
 * any missing parent directories. New files and directories belong to `owner`, which is borrowed.
 * If a file is being replaced, its mode is kept, and so is its owner unless `replaces_owner` is
 * set. Fails if `path` is anything but a regular file. Call atomic_file_close afterwards, even on
 * failure.
 */
MUST_USE bool atomic_file_open(struct atomic_file *file, const char *path,
                               const struct account *owner, bool replaces_owner, struct error *err);

/* Appends all of `bytes`, or fails. */
MUST_USE bool atomic_file_write(struct atomic_file *file, struct span bytes, struct error *err);

/*
 * Finishes the writing, and gives the file a temporary name, so that it needs no descriptor until
 * the commit. For a caller that has very many files in progress.
 */
MUST_USE bool atomic_file_release_descriptor(struct atomic_file *file, struct error *err);

/* Puts the file at its target path. On failure, the target is unchanged. */
MUST_USE bool atomic_file_commit(struct atomic_file *file, struct error *err);

/* Discards the content unless it was committed, and resets *file to ATOMIC_FILE_EMPTY. */
void atomic_file_close(struct atomic_file *file);

/*
 * An atomic file has a temporary name just before it replaces another file, after
 * atomic_file_release_descriptor, or all along on a file system without O_TMPFILE. Listings and
 * watchers hide such names.
 */
enum temporary_name {
    TEMPORARY_NAME_NONE,        /* an ordinary name */
    TEMPORARY_NAME_NEW_FILE,    /* the commit will create the target */
    TEMPORARY_NAME_REPLACEMENT, /* the commit will replace an existing target */
};

/* Returns which kind of temporary name, if any, the directory entry `name` is. */
enum temporary_name atomic_file_classify_name(const char *name);
