/*
 * Stops all processes of a sandbox, and lets them go on later. They can still be killed meanwhile.
 *
 * A cgroup's freezer does that unseen by the processes. Without one, they get SIGSTOP, the parents
 * first, and later SIGCONT, the children first. So a shell does not find its job stopped.
 */
#pragma once

#include "support/buffer.h"

#include <sys/types.h>

/* A zeroed freezer holds nothing, and is safe to thaw and to free. */
struct freezer {
    pid_t init_pid; /* all processes of the sandbox descend from this one */
    char *cgroup;   /* owned; NULL to use signals. The processes are moved there if need be. */

    struct buffer stopped_pids; /* private to freezer.c */
};

/* Blocks for some milliseconds. Any thread may call it. */
void freezer_freeze(struct freezer *freezer);

/* Lets the processes go on, and frees what the freezer holds. */
void freezer_thaw(struct freezer *freezer);

void freezer_free(struct freezer *freezer);
