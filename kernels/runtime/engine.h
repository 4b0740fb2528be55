/*
 * The interface that a language implements to become a Jupyter kernel. The runtime (runtime.h)
 * speaks the protocol, and calls the language's engine for everything that depends on the language.
 * There are engines in kernels/python, kernels/bash and kernels/javascript.
 */
#pragma once

#include "protocol/message.h"

struct runtime;

/* One execute_request. The spans are valid only during the call to `execute`. */
struct cell {
    struct span code;

    /*
     * Environment variables to set while this cell runs, as a JSON object of strings. The span is
     * empty if there are none.
     */
    struct span variables;

    struct span globals; /* a JSON object of values to assign before the cell runs; may be empty */
    struct span tools;   /* the metadata of protocol/tool_protocol.h; empty if there are no tools */

    struct span expressions; /* the request's user_expressions as JSON; empty if there are none */
    int count;               /* the cell's execution_count */

    /* These three are the execute_request's fields of the same names. */
    bool silent;
    bool store_history;
    bool allow_stdin;

    bool is_for_jupyter; /* cellrun's server has forwarded it from a Jupyter client */
    bool keep_variables; /* `variables` stay set after this cell, which then has no code */
    bool has_input;      /* descriptor 0 is a file that holds this cell's stdin text */
};

/*
 * An engine's callbacks. `self` is the pointer that was given to runtime_prepare. All callbacks but
 * `interrupt` run on the thread that called runtime_serve.
 *
 * A `reply` parameter is a JSON object that is open and still empty. The callback adds members to
 * it (see protocol/emit.h), and the runtime closes it and sends it as the reply's content.
 */
struct engine {
    /*
     * Optional. Starts the interpreter, before any other callback is called. Descriptors 1 and 2
     * are already captured, so child processes can inherit them. If this fails, so does
     * runtime_serve.
     */
    bool (*start)(void *self, struct runtime *runtime, struct error *err);

    /* Adds the members of kernel_info_reply that depend on the language. */
    void (*describe)(void *self, struct buffer *reply);

    /* Runs the cell. Adds the members of execute_reply, with "status" but not "execution_count". */
    void (*execute)(void *self, const struct cell *cell, struct buffer *reply);

    /*
     * Optional. Handles a comm message, or a complete, inspect, is_complete, history or comm_info
     * request. If it adds no member, the runtime sends a default reply. A comm message has no
     * reply, so members added for one are discarded.
     */
    void (*handle_message)(void *self, const struct message *request, struct buffer *reply);

    /*
     * Optional. Handles cellrun_fork_request: calls runtime_fork, with whatever the interpreter
     * needs before and after a fork, and returns in both processes. The original process adds
     * "status" to the reply and, if that is "ok", the new kernel's "pid".
     */
    void (*fork)(void *self, struct buffer *reply);

    /*
     * Optional. Is called after cellrun_move_request has changed the working directory. The server
     * sends that request to a kernel that it started before it knew the directory.
     */
    void (*directory_changed)(void *self);

    /*
     * Interrupts the running cell, if there is one. May be called from another thread, at any time.
     * Must not block, and must not affect a later cell.
     */
    void (*interrupt)(void *self);

    /*
     * Optional. Does background work between requests. Returns when `fd` is readable, which means
     * that a request may have arrived, or when no work is left.
     */
    void (*idle)(void *self, int fd);
};
