/* Runs a function inside a sandbox's network namespace, with the right to change that network. */
#pragma once

#include "support/error.h"

#include <sys/types.h>

/* Sets *fd to a new descriptor of the network namespace that the process `pid` is in. */
MUST_USE bool namespace_open(pid_t pid, int *fd, struct error *err);

typedef bool namespace_function(void *arg, struct error *err);

/*
 * Calls `function` in that namespace, and returns what it returns. The function shares the
 * caller's memory and descriptors, so the sockets that it opens stay open. It has a small stack,
 * and must not block.
 */
MUST_USE bool namespace_run(int namespace_fd, namespace_function *function, void *arg,
                            struct error *err);
