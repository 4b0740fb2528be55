/*
 * Sets the order in which the OOM killer picks processes. A process's children inherit its score,
 * and raising a score needs no privilege.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Values for /proc/PID/oom_score_adj. */
enum oom_score {
    /* A sandbox's server and its helpers: after all user code, but before the host's processes. */
    OOM_SCORE_SANDBOX = 100,
    OOM_SCORE_USER_CODE = 1000,
};

/*
 * Sets the score of a process, or of the caller if `pid` is 0. Fails with EACCES if that process is
 * not dumpable and the caller is not root. Allocates nothing, so a child may call it after vfork.
 */
bool oom_score_set(pid_t pid, enum oom_score score);
