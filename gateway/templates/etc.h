/*
 * The directory that a template's sandboxes see as /etc. It holds their own accounts, host names
 * and shell start-up files, and a symbolic link for each other entry of the host's /etc. mounts.c
 * mounts it.
 *
 * Mounting those files over the host's would not last: when the host replaces a file, Linux
 * removes the mounts on that file from every namespace.
 */
#pragma once

#include "support/error.h"

/*
 * Where the host's /etc must be mounted in a sandbox. The path is as deep as /etc, so that relative
 * links that lead out of /etc still work.
 */
#define SANDBOX_HOST_ETC_PATH "/.host-etc"

/* Makes a new directory in `parent`, with the own files. The caller frees *directory, even after a
 * failure. */
MUST_USE bool etc_build(const char *parent, char **directory, struct error *err);

/* Makes the directory's links match the entries that the host's /etc has now. */
MUST_USE bool etc_update_links(const char *directory, struct error *err);
