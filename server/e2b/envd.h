/*
 * Gives each new kernel its sandbox's environment variables, the ones that a client passed to
 * Sandbox.create(). They stay set for the kernel's lifetime.
 *
 * On E2B's platform the variables exist only after the server has been resumed from its snapshot,
 * and E2B's daemon envd holds them. So they cannot be inherited when a kernel starts: they are
 * fetched over HTTP and set just before the kernel's first cell.
 */
#pragma once

#include "common/http/endpoint.h"
#include "server/contexts/settings.h"

#include <jansson.h>

/* Where the sandbox's variables come from. Both pointers are borrowed. */
struct envd_source {
    /* The envd to ask with GET /envs, using the access token of the cell's request. May be NULL. */
    const struct endpoint *endpoint;

    /*
     * The variables to use if there is no endpoint. When cellrun's own workspace plays envd's part,
     * it keeps this object up to date. May be NULL.
     */
    json_t *local_variables;
};

/*
 * Returns the hook to put in struct context_settings. `source` must outlive the registry. If the
 * variables cannot be fetched or set, the cell runs without them, and the log says
 * sandbox_variables_missing.
 */
struct first_cell_hook envd_first_cell_hook(struct envd_source *source);

/* Queues a job that sets the variables in each of the registry's kernels that has had a cell. */
void envd_set_in_used_kernels(void *registry, json_t *variables);
