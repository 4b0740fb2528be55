/*
 * Builds and sends Jupyter execute_requests, for jobs (job.h) that run code or set environment
 * variables. Each function sends one request to an idle kernel, and the running job's
 * `request_finished` follows.
 *
 * Our own kernels take variables, globals, tools and stdin as data, in the request's metadata. Any
 * other kernel has to be given variables by code; see kernel_quirks.h.
 */
#pragma once

#include "server/contexts/language.h"

/* A cell to run. Everything is borrowed for the call, or else belongs to `large_owner`. */
struct execute_request {
    struct span code;
    json_t *variables; /* for this cell only; may be NULL; must be NULL for a third-party kernel */
    struct span globals; /* a JSON object, or empty; only for our own kernels */
    struct span input;   /* the cell's stdin; only our own kernels read it */
    bool allow_stdin;    /* whether the kernel may send input_requests */

    /*
     * NULL, unless the fields above are too large to handle on the event loop. It is then the JSON
     * value that owns them, to which a worker keeps a reference while it builds the request.
     */
    json_t *large_owner;

    struct span tools; /* the metadata of protocol/tool_protocol.h, or empty; is always copied */
};

/* Runs a cell, with its output shown and its code stored in the kernel's history. */
void execute_request_send(struct kernel *kernel, const struct language *language,
                          struct execute_request request);

/*
 * Sets environment variables with a silent request. They last until
 * execute_request_restore_variables, or else for the kernel's life. For a third-party kernel,
 * `language->quirks` must not be NULL.
 */
void execute_request_set_variables(struct kernel *kernel, const struct language *language,
                                   json_t *variables);

/*
 * Like execute_request_set_variables, for variables that are too large to handle on the event loop.
 */
void execute_request_set_large_variables(struct kernel *kernel, const struct language *language,
                                         json_t *variables);

/*
 * Undoes the latest execute_request_set_variables with a silent request. Not for our own kernels.
 */
void execute_request_restore_variables(struct kernel *kernel, const struct language *language);
