/*
 * One live bash that runs the script `cell`, and its successors. driver.bash describes the orders.
 * A shell that ends by itself leaves its state in a file, and the next one starts from there.
 */
#pragma once

#include "kernels/runtime/child.h"

struct shell {
    struct child child;
    int state_fd;
    struct buffer version;
};

MUST_USE bool shell_start(struct shell *shell, struct runtime *runtime, struct error *err);

/* Does nothing to a zeroed one. */
void shell_free(struct shell *shell);

struct shell_outcome {
    bool was_interrupted;
    bool has_ended; /* and so there is no answer; child.ending says how */
};

/* Carries out one order to its end, and replaces *answer. */
struct shell_outcome shell_order(struct shell *shell, struct span order, struct buffer *answer);

/* Waits until `fd` is readable, and replaces a shell that ends meanwhile. */
void shell_watch(struct shell *shell, int fd);
