/* Mounts that need mount_setattr, of Linux 5.12. On failure, errno says why. */
#pragma once

#include "support/cleanup.h"

#include <stdbool.h>

/* Makes a mount and those below it read-only. */
MUST_USE bool mount_make_read_only(const char *path);

/* Binds `source` at `target`, with the owners of its files mapped as in that user namespace. */
MUST_USE bool mount_with_id_map(const char *source, const char *target, int namespace_fd);
