/* The runtime's insides, shared by its two threads. Private to kernels/runtime. */
#pragma once

#include "kernels/runtime/channels.h"
#include "kernels/runtime/descriptors.h"
#include "kernels/runtime/runtime.h"

#include <stdatomic.h>
#include <time.h>

struct runtime {
    const struct engine *engine;
    void *self;
    struct buffer info; /* kernel_info_reply's content */
    int execution_count;
    bool is_unclaimed; /* a copy that has had no request, and that the timer will kill */
    timer_t unclaimed_timer;
    char *next_connection_file; /* in a new copy, until it has left the original's serving */

    /* These exist from runtime_serve until runtime_free, since a cell's threads may outlive it. */
    struct channels *channels; /* NULL again in a new copy */
    struct output *output;
    int log_fd;                        /* the original descriptor 2 */
    int stop_fd;                       /* an eventfd that ends the serving */
    struct descriptor_set descriptors; /* all that we opened to serve, ZeroMQ's own among them */

    const struct message *request; /* the cell's, while one runs; for its own thread only */
    atomic_bool serving;
    atomic_bool interrupted; /* since the current request came */
    atomic_bool stopping;
};

/* Whether this process is one that a cell forked, and so has none of our threads. */
bool runtime_in_forked_child(void);
