/* The JavaScript engine: runs main.js in the user's Node. ipc.js describes what the two say. */
#pragma once

#include "kernels/runtime/child.h"

#include <stdint.h>

/* The engine's state. Set the first two, which it borrows, and zero the rest. */
struct node {
    char *program;
    char *language;

    struct child child;
    struct buffer greeting;
    int32_t order_count;
    int main_bell[2]; /* pipes */
    int watchdog_bell[2];
};

extern const struct engine node_engine;

void node_free(struct node *node);
