/* Makes and copies files and directories. On any failure, errno says why. */
#pragma once

#include "support/buffer.h"

#include <sys/types.h>

/* Makes a directory and those that lead to it, as `mkdir -p` does. */
MUST_USE bool files_make_directories(const char *path);

/* Creates or empties the file, and writes `bytes` to it. */
MUST_USE bool files_write(const char *path, struct span bytes, mode_t mode);

/*
 * Copies one entry, whose st_mode is `mode`. A link is copied as a link. A directory is made
 * without its contents, and may exist already.
 */
MUST_USE bool files_copy_entry(const char *source, const char *target, mode_t mode);
