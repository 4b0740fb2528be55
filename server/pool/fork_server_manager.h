/*
 * Provides the processes for Python kernels, and keeps a fork server (fork_server.h) running for
 * that purpose. A process is forked if a fork server is ready, and is otherwise started cold, as a
 * new Python. Only pool.c uses this module.
 *
 * The manager first starts a bare fork server, with no preloaded modules, because that is quick. If
 * there are modules to preload, it then starts a second fork server, which replaces the first once
 * it has imported them. A module that cannot be preloaded is left out. The sequence starts over
 * when the active fork server dies, or when packages have been installed or removed. If the bare
 * fork server fails to start, the next try waits for fork_server_manager_refresh.
 *
 * In a sandbox of the gateway, the first fork server is inherited instead (fork_server_inherit).
 */
#pragma once

#include "server/pool/python.h"

struct fork_server_manager;

/*
 * Creates a manager and starts its first fork server, in the directory `cwd`. Borrows `supervisor`,
 * `cwd` and everything that `settings` points to.
 *
 * `changed` is called from the event loop whenever a fork server has become ready, and also when
 * the bare fork server has failed to start.
 */
struct fork_server_manager *fork_server_manager_new(const struct supervisor *supervisor,
                                                    struct python_settings settings,
                                                    const char *cwd, void (*changed)(void *arg),
                                                    void *arg);

/* Kills the fork servers and frees the manager. Kernels that still await a process get none. */
void fork_server_manager_free(struct fork_server_manager *manager);

/* Starts a new fork server if there is none, or if the active fork server's packages are stale. */
void fork_server_manager_refresh(struct fork_server_manager *manager);

/* Returns true if a fork server is ready to fork. */
bool fork_server_manager_is_ready(const struct fork_server_manager *manager);

/*
 * Gives a process to a kernel fresh from kernel_new. If no fork server is ready when the kernel's
 * turn comes, the process is started cold in `cwd`. The kernel's owner may free the kernel at any
 * time, and learns of a failure through the kernel's `died` callback.
 */
void fork_server_manager_start_kernel(struct fork_server_manager *manager, struct kernel *kernel,
                                      const char *cwd);

/* Works like fork_server_manager_start_kernel, but always starts the process cold. */
void fork_server_manager_start_kernel_cold(struct fork_server_manager *manager,
                                           struct kernel *kernel, const char *cwd);
