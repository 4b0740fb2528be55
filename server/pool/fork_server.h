/*
 * Runs one fork server: a Python process that has done a kernel's start-up work, never runs cells
 * itself, and forks a new kernel on request. Forking is much faster than starting Python.
 *
 * We talk to the process in JSON over a packet socket; cellrun_kernel/fork_server.py describes the
 * messages. fork_server_manager.h decides when fork servers are started and replaced.
 */
#pragma once

#include "server/pool/python.h"

struct fork_server;

/* Callbacks, which run on the event loop. Only `exited` may free the fork server that calls it. */
struct fork_server_observer {
    /* Reports that the fork server has imported its modules and accepts fork requests. */
    void (*ready)(void *arg, struct fork_server *server);

    /* Answers a fork request with the new kernel's pid, or with 0 and the reason for failure. */
    void (*forked)(void *arg, pid_t pid, const char *why);

    /*
     * Reports that the process has exited, or was killed for taking too long. `module` is the
     * module that the process was importing at the time, or NULL.
     */
    void (*exited)(void *arg, struct fork_server *server, const char *module, const char *why);
};

/*
 * Starts a fork server in the directory `cwd`, with a `spec` from python_spec_for_fork_server. The
 * observer's `ready` or `exited` follows. Borrows `supervisor` and `observer`.
 */
MUST_USE bool fork_server_start(const struct supervisor *supervisor, const struct kernelspec *spec,
                                const char *cwd, const struct fork_server_observer *observer,
                                void *arg, struct fork_server **out, struct error *err);

/*
 * Like fork_server_start, for a process that the gateway's shared fork server puts in this sandbox
 * (cellrun_kernel/shared_fork_server.py). Takes ownership of settings->fork_server_fd.
 */
struct fork_server *fork_server_inherit(const struct supervisor *supervisor,
                                        const struct python_settings *settings, const char *cwd,
                                        const struct fork_server_observer *observer, void *arg);

/*
 * Kills and frees the fork server, and sets *pointer to NULL. The kernels that were forked from it
 * keep running. Does nothing if *pointer is NULL.
 */
void fork_server_freep(struct fork_server **pointer);

/* Returns true if packages were installed or removed after the fork server began its imports. */
bool fork_server_is_stale(const struct fork_server *server);

/* Returns how many modules a ready fork server has preloaded. */
size_t fork_server_module_count(const struct fork_server *server);

/*
 * Asks a ready fork server to fork a kernel that listens where `connection_file` says. The
 * observer's `forked` or `exited` follows; send no other request until then.
 */
void fork_server_request_fork(struct fork_server *server, const char *connection_file);
