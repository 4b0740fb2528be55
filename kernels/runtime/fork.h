/*
 * The process-level part of forking a kernel into two independent kernels, for runtime.c.
 *
 * The new process, called the copy, leads a session of its own and is not the original's child. It
 * is orphaned on purpose, so that the cellrun server, which is a subreaper, becomes its parent.
 */
#pragma once

#include "support/error.h"

#include <sys/types.h>

/*
 * Runs first in the copy, to let go of what it shares with the original. The original waits
 * meanwhile. Must leave keep_fd as it is, since the two processes synchronize through it.
 */
typedef void fork_detach_callback(void *arg, int keep_fd);

/*
 * Forks this process and returns in both, by which time the copy has been orphaned. Sets *pid to
 * the copy's pid in the original, and to 0 in the copy. The copy gets SIGKILL if its new parent
 * dies.
 *
 * Fails, in the original only, if it cannot fork, or if the copy dies or takes more than five
 * seconds in `detach`.
 */
MUST_USE bool fork_detached(fork_detach_callback *detach, void *arg, pid_t *pid, struct error *err);
