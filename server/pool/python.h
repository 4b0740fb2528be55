/* The command line of cellrun-python, in each of its uses. */
#pragma once

#include "protocol/kernelspec.h"
#include "server/supervisor/kernel.h"

/* Borrows what it points to. */
struct python_settings {
    const char *path; /* of the interpreter; absolute */
    int max_data_mb;
    const struct list *preload;
    int spares;
};

/* The caller frees each. */
struct kernelspec python_spec_for_jupyter(const char *path);
struct kernelspec python_spec_for_server(const struct python_settings *settings);
struct kernelspec python_spec_for_fork_server(const struct python_settings *settings,
                                              const struct list *modules);
