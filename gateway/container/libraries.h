/* Makes the host's programs independent of the libraries of the root that they run in. */
#pragma once

#include "support/error.h"
#include "support/list.h"

/*
 * Copies into the new `directory` all shared libraries that `files` load, and those that Python's
 * wheels take for granted. Sets *loader, which the caller frees, to the name of the dynamic loader
 * there.
 */
MUST_USE bool libraries_copy(const struct list *files, const char *directory, char **loader,
                             struct error *err);

/*
 * Copies an ELF file, and makes the copy look for libraries in `search_path` first. A program also
 * gets `loader_path` as its dynamic loader; for a library, that is NULL.
 */
MUST_USE bool libraries_relink(const char *source, const char *target, const char *search_path,
                               const char *loader_path, struct error *err);
