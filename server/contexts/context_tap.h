/*
 * Lets one front end watch a context's kernel directly, below the level of cells and their events.
 * server/jupyter passes what it sees on to its sockets.
 */
#pragma once

#include "server/contexts/context.h"

enum context_change {
    CONTEXT_KERNEL_RESTARTED, /* on request */
    CONTEXT_KERNEL_DIED,      /* a new one starts */
    CONTEXT_KERNEL_FAILED,    /* a new one did not start */
    CONTEXT_KERNEL_READY,
    CONTEXT_FREED, /* its jobs have failed, and the tap is no longer used */
};

/* Embed it in your own struct. */
struct context_tap {
    /* Delivers every iopub message, whichever job has caused it, or none. */
    void (*published)(struct context_tap *tap, const struct message *message);

    void (*changed)(struct context_tap *tap, enum context_change change);
};

/* Returns NULL if the context has no tap. */
struct context_tap *context_tap(const struct context *context);

void context_set_tap(struct context *context, struct context_tap *tap);
