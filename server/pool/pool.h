/*
 * The pool from which Python contexts get their kernels.
 *
 * The pool keeps a few spare kernels, already forked and connected, so that creating a context
 * takes almost no time. When the spares run out, it forks a kernel from the fork server
 * (fork_server.h). When no fork server is ready, it starts a kernel cold, as a new Python process.
 */
#pragma once

#include "server/pool/python.h"

struct pool;

/*
 * Creates a pool and starts its fork server in the directory `cwd`. Borrows `supervisor`, `cwd` and
 * everything that `settings` points to.
 *
 * `changed` is called from the event loop once the first fork server has become ready or has failed
 * to start, and again whenever a new fork server has taken over.
 */
struct pool *pool_new(const struct supervisor *supervisor, struct python_settings settings,
                      const char *cwd, void (*changed)(void *arg), void *arg);

/* Kills the spares and the fork servers. Free all kernels from pool_take before calling this. */
void pool_free(struct pool *pool);

/*
 * Sets *out to a kernel that will work in the directory `cwd`. The caller owns the kernel, and the
 * observer's `ready` or `died` follows. With `cold`, the kernel is a new Python process that
 * inherits nothing from a fork server.
 */
MUST_USE bool pool_take(struct pool *pool, const char *cwd, bool cold,
                        const struct kernel_observer *observer, void *arg, struct kernel **out,
                        struct error *err);
