/*
 * What a language supplies to become a kernel.
 * The runtime calls these with the engine's own state.
 */
#pragma once

#include "protocol/message.h"

struct runtime;

/* One execute_request. Its spans are borrowed for the call. */
struct cell {
    struct span code;
    struct span variables;   /* a JSON object of strings, to hold during this cell; or absent */
    struct span expressions; /* the request's user_expressions as JSON; absent if there are none */
    int count;
    bool silent;
    bool store_history;
    bool allow_stdin;
    bool variables_last; /* beyond this cell, which then has no code */
    bool has_input;      /* descriptor 0 is a file that holds it, for this cell */
};

struct engine {
    /* Optional. Descriptors 1 and 2 are captured, so children can be started. Precedes the rest. */
    bool (*start)(void *self, struct runtime *runtime, struct error *err);

    /* Appends the JSON members of kernel_info_reply that depend on the language. */
    void (*describe)(void *self, struct buffer *members);

    /* Runs the cell. Appends the JSON members of its reply, "status" among them. */
    void (*execute)(void *self, const struct cell *cell, struct buffer *members);

    /*
     * Optional. Takes a comm message, or a request to complete, inspect, check completeness, or
     * give history or comm_info. Appends the JSON members of the reply, or nothing for an empty
     * answer. A comm message's are discarded.
     */
    void (*answer)(void *self, const struct message *request, struct buffer *members);

    /*
     * Optional. Calls runtime_split, with whatever the language needs around it, and returns in
     * both processes. The original appends the JSON members of the reply: "status", and "pid" if it
     * is ok.
     */
    void (*fork)(void *self, struct buffer *members);

    /* Optional. The kernel, made ahead of its use, has changed its directory. */
    void (*moved)(void *self);

    /* Called from another thread, at any time. Must not block, and must not affect a later cell. */
    void (*interrupt)(void *self);

    /* Optional. Does background work between requests, until `fd` is readable or none is left. */
    void (*idle)(void *self, int fd);
};
