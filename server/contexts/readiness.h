/* The job that only waits until its context can run code. */
#pragma once

#include "server/contexts/context.h"

/* `err` is NULL if the context is ready, and else says why it will not be. */
typedef void readiness_known(void *arg, struct context *context, const struct error *err);

void readiness_await(struct context *context, readiness_known *known, void *arg);
