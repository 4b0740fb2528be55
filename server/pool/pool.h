/*
 * Where Python contexts get their kernels:
 * spares that are connected already, kept up by a forge.
 */
#pragma once

#include "server/pool/python.h"

struct pool;

/*
 * `renewed` is called from the loop when the pool can first be used without waiting for a template,
 * and whenever a new template has taken over. Borrows supervisor, cwd and what the settings point
 * to.
 */
struct pool *pool_new(const struct supervisor *supervisor, struct python_settings settings,
                      const char *cwd, void (*renewed)(void *arg), void *arg);

/* After the kernels that it gave out. */
void pool_free(struct pool *pool);

/* Gives a kernel, whose `ready` or `died` follows. `cold` makes it one that owes nothing to a
 * template. */
MUST_USE bool pool_take(struct pool *pool, const char *cwd, bool cold,
                        const struct kernel_observer *observer, void *arg, struct kernel **out,
                        struct error *err);
