/*
 * Forks a kernel into two independent ones. The copy leads a session of its own, and is an orphan
 * by the time this returns, so that the server, as a subreaper, is its parent.
 */
#pragma once

#include "support/error.h"

#include <sys/types.h>

/*
 * Gives the copy's pid to the original, and 0 to the copy. The copy first calls `detach`, during
 * which the original waits and the descriptor passed must stay as it is.
 */
MUST_USE bool split_process(void (*detach)(void *arg, int except_fd), void *arg, pid_t *pid,
                            struct error *err);
