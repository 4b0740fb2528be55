/*
 * Copies the CA certificates that the host's settings name into a template's /etc (etc.h).
 * Mounting the originals would not do: the sandboxes' user may be unable to read them, and a file
 * of certificates may also hold a private key.
 */
#pragma once

#include "support/error.h"

/*
 * Copies the file or directory at the host's `path` into `etc_directory`, without private keys.
 * Sets *copy, which the caller frees, to the path of the copy as a sandbox sees it.
 */
MUST_USE bool certificates_copy(const char *path, const char *etc_directory, char **copy,
                                struct error *err);
