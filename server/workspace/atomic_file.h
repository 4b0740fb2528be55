/*
 * Writes a file so that readers see either all of its new content or none. The content goes to an
 * unnamed file (O_TMPFILE), which takes the target's place in one step when it is committed.
 * Uploads and moves between file systems use this module. Its functions block, and any thread may
 * call them.
 */
#pragma once

#include "common/process/account.h"
#include "support/buffer.h"

/* A file that is being written. Initialize it to ATOMIC_FILE_EMPTY. */
struct atomic_file {
    int fd;               /* open for writing until the commit */
    char *target;         /* the final path, with symbolic links followed */
    char *temporary_path; /* NULL while the file has no temporary name */
    bool is_new;          /* nothing was at `target` when the file was opened */
    mode_t mode;          /* applied by the commit; the caller may change it until then */
};

#define ATOMIC_FILE_EMPTY ((struct atomic_file){.fd = -1})

/* Checks that `path` is a regular file or does not exist yet. Changes nothing on disk. */
MUST_USE bool atomic_file_check_target(const char *path, struct error *err);

/*
 * Starts a file that will appear at `path`, and creates any missing parent directories. New files
 * and directories belong to `owner`. If a file is being replaced, its mode is kept, and so is its
 * owner unless `replaces_owner` is set. Fails if `path` is anything but a regular file. Call
 * atomic_file_close afterwards, even on failure.
 */
MUST_USE bool atomic_file_open(struct atomic_file *file, const char *path,
                               const struct account *owner, bool replaces_owner, struct error *err);

/* Appends all of `bytes`, or fails. */
MUST_USE bool atomic_file_write(struct atomic_file *file, struct span bytes, struct error *err);

/* Puts the file at its target path. On failure, the target is unchanged. */
MUST_USE bool atomic_file_commit(struct atomic_file *file, struct error *err);

/* Discards the content unless it was committed, and resets *file to ATOMIC_FILE_EMPTY. */
void atomic_file_close(struct atomic_file *file);

/*
 * An atomic file has a temporary name in its target's directory just before it replaces another
 * file, or all along on a file system without O_TMPFILE. Listings and watchers hide such names.
 */
enum temporary_name {
    TEMPORARY_NAME_NONE,        /* an ordinary name */
    TEMPORARY_NAME_NEW_FILE,    /* the commit will create the target */
    TEMPORARY_NAME_REPLACEMENT, /* the commit will replace an existing target */
};

/* Returns which kind of temporary name, if any, the directory entry `name` is. */
enum temporary_name atomic_file_classify_name(const char *name);
