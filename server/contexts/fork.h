/*
 * Copies a context, with all the state in its kernel's memory. The kernel is asked to call fork(2),
 * and the child process becomes the kernel of a new context. Only cellrun's own Python kernel can
 * do this. Front ends use it to serve a client's request for a fork.
 */
#pragma once

#include "server/contexts/readiness.h"
#include "server/contexts/registry.h"

struct fork_job;

/*
 * Queues the fork behind the other jobs of `original`. Later, `callback` is called exactly once:
 * with the new context when it is ready, or else with an error. The error is ERROR_INVALID if the
 * kernel cannot fork. The registry owns the new context. The result is valid until the callback.
 */
struct fork_job *fork_submit(struct registry *registry, struct context *original,
                             readiness_callback *callback, void *arg);

/* Drops the fork, or deletes the copy that it makes. The callback gets an error, now or later. */
void fork_cancel(struct fork_job *fork);
