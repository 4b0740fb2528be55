/*
 * The C half of the JavaScript and TypeScript kernel. It implements the runtime's engine interface
 * (kernels/runtime/engine.h) by forwarding requests to main.js, which runs in a child process of
 * the user's own Node. ipc.js describes the protocol between the two halves.
 */
#pragma once

#include "kernels/runtime/child.h"

#include <stdint.h>

/* The engine's state. To initialize it, set `program` and `language` and zero the rest. */
struct node {
    char *program;  /* the Node executable, as a path or a name in PATH; borrowed */
    char *language; /* "javascript" or "typescript"; borrowed */

    struct child child;
    struct buffer first_message; /* from main.js; has the language's part of kernel_info_reply */
    int32_t request_count;       /* also the number of the latest request */
    int main_pipe[2];            /* notifies Node's main thread of requests and interrupts */
    int watchdog_pipe[2];        /* notifies the thread in watchdog.js of interrupts */
};

/* The `self` for these callbacks is a struct node. */
extern const struct engine node_engine;

/* Kills Node and the processes that cells have started. Is safe if the engine never started. */
void node_free(struct node *node);
