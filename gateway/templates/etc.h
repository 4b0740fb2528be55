/*
 * The directory that a template's sandboxes see as /etc. It holds their own accounts, host names
 * and shell start-up files, and a symbolic link for each other entry of the host's /etc. mounts.c
 * mounts it.
 *
 * Mounting those files over the host's would not last: when the host replaces a file, Linux
 * removes the mounts on that file from every namespace.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

/*
 * Where the host's /etc must be mounted in a sandbox. The path is as deep as /etc, so that relative
 * links that lead out of /etc still work.
 */
#define SANDBOX_HOST_ETC_PATH "/.host-etc"

/* Own entries that other modules write with etc_write, or use. */
#define ETC_PIP_NAME "pip.conf"
#define ETC_UV_NAME "uv"
#define ETC_NPM_NAME "npmrc"
#define ETC_CERTIFICATES_NAME "host-certificates"
#define ETC_EMPTY_NAME ".empty"

/* Writes the file `name` in `directory`, and any directories that lead to it, for all to read. */
MUST_USE bool etc_write(const char *directory, const char *name, struct span contents,
                        struct error *err);

/* Makes a new directory in `parent`, with the own files. The caller frees *directory, even after a
 * failure. */
MUST_USE bool etc_build(const char *parent, char **directory, struct error *err);

/* Makes the directory's links match the entries that the host's /etc has now. */
MUST_USE bool etc_update_links(const char *directory, struct error *err);
