/* The job that forks a context's kernel, and makes a new context of the copy. */
#pragma once

#include "server/contexts/readiness.h"
#include "server/contexts/registry.h"

/* `known` gets the new context once it is ready, or else an error and no context to rely on. */
void fork_submit(struct registry *registry, struct context *original, readiness_known *known,
                 void *arg);
