/*
 * Waits until a context can run code. Front ends use this to answer a request to create or restart
 * a context only once its kernel is up. The wait is a job (job.h) that does nothing, so it makes
 * the context start a kernel, and it ends after all the jobs that were queued before it.
 */
#pragma once

#include "server/contexts/context.h"

/*
 * Reports the result of a wait. `err` is NULL if the context is ready. Otherwise `err` says why the
 * context will not be, and the callback must not use `context`.
 */
typedef void readiness_callback(void *arg, struct context *context, const struct error *err);

/*
 * Calls `callback` exactly once, and never before this function returns. The context must not be
 * closed. If the context is restarted meanwhile, the wait goes on for the new kernel.
 */
void readiness_await(struct context *context, readiness_callback *callback, void *arg);
