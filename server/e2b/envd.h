/*
 * The job that gives a kernel its sandbox's variables for good. On E2B they exist only once the
 * server has been resumed from its snapshot, and the daemon envd has them.
 */
#pragma once

#include "server/contexts/context.h"

/*
 * For a cell at its start. If the kernel has yet to get them, puts the cell back behind this job,
 * and returns true. `token` is for envd, and may be NULL. A failure is only logged.
 */
bool envd_precede(struct job *cell, const char *token);
