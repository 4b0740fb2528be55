/* What sandboxes need from the host machine: bubblewrap, user namespaces, and some programs. */
#pragma once

#include "common/process/account.h"
#include "support/error.h"

/* The bubblewrap that the self-contained wheel brings, relative to cellrun's own executable. */
#define BUNDLED_BWRAP "tools/bwrap"

/*
 * Sets *path, which the caller frees, to the bubblewrap in PATH. That one is preferred, because the
 * host's AppArmor may allow no other. Sets *path to NULL if BUNDLED_BWRAP must be used, because the
 * host's is missing, too old, or out of `account`'s reach. Fails if there is no bubblewrap at all.
 */
MUST_USE bool prerequisites_find_bwrap(const struct account *account, char **path,
                                       struct error *err);

/*
 * Returns what is most likely to keep bubblewrap from making its namespaces here, with the remedy.
 * The caller frees it. Returns NULL if no known cause applies.
 */
char *prerequisites_namespace_advice(void);

/* Like system_find_program, but also looks in /usr/sbin and /sbin, which few users have in PATH. */
char *prerequisites_find_program(const char *name);

/* Returns true if this process can give each sandbox a file system on a loop device. */
bool prerequisites_have_loop_devices(void);
