/*
 * Builds the command lines of cellrun-python, our Python kernel, as kernelspecs. The program runs
 * in three ways: under any Jupyter client; as a kernel that the pool (pool.h) starts from scratch;
 * and as the pool's fork server, a prepared process from which new kernels are forked. The caller
 * frees each result with kernelspec_free.
 */
#pragma once

#include "protocol/kernelspec.h"
#include "server/supervisor/kernel.h"

/* The server's settings for Python kernels. The struct borrows everything that it points to. */
struct python_settings {
    const char *path;           /* the absolute path of the Python interpreter */
    int max_data_mb;            /* a result's json, data or chart is left out above this size */
    const struct list *preload; /* the names of the modules that the fork server imports */
    int spares;                 /* how many idle kernels the pool keeps ready */
    int fork_server_fd;         /* the socket of an inherited fork server; 0 for none */
};

/* Returns the spec of a kernel with default settings, for the Python interpreter at `path`. */
struct kernelspec python_spec_for_jupyter(const char *path);

/* Returns the spec of a kernel with the server's settings, to start as a new process. */
struct kernelspec python_spec_for_cold_start(const struct python_settings *settings);

/* Returns the spec of a fork server that preloads `modules`, which may be an empty list. */
struct kernelspec python_spec_for_fork_server(const struct python_settings *settings,
                                              const struct list *modules);
