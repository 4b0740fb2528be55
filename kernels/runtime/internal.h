/*
 * The definition of struct runtime, private to kernels/runtime. Two threads share the struct: the
 * main thread, which serves the shell channel and runs cells, and the service thread (service.h).
 */
#pragma once

#include "kernels/runtime/backpressure.h"
#include "kernels/runtime/channels.h"
#include "kernels/runtime/descriptors.h"
#include "kernels/runtime/runtime.h"

#include <stdatomic.h>
#include <time.h>

struct runtime {
    const struct engine *engine;
    void *self;                /* the engine's state, which is passed to its callbacks */
    struct buffer kernel_info; /* kernel_info_reply's content; empty until the engine has started */
    int execution_count;

    /* In a forked kernel, a timer that kills the process unless a shell request comes first. */
    bool has_first_request_timer;
    timer_t first_request_timer;

    /* In a forked kernel, the connection file to serve once the original's loop has returned. */
    char *next_connection_file;

    /*
     * runtime_serve creates these. They last until runtime_free, because threads that a cell
     * started may still use them after serving has ended. A forked kernel resets them.
     */
    struct channels *channels;
    struct output *output;
    struct backpressure backpressure;
    int log_fd;                        /* a duplicate of descriptor 2 from before its capture */
    int stop_fd;                       /* an eventfd that wakes the main thread for a shutdown */
    struct descriptor_set descriptors; /* all that were opened to serve, including ZeroMQ's own */

    const struct message *request; /* the running cell's request, or NULL; main thread only */
    atomic_bool is_serving;        /* engines may use `channels` and `output` */
    atomic_bool was_interrupted;   /* an interrupt came after the current shell request began */
    atomic_bool is_stopping;       /* a shutdown_request came; a cell may still be running */
};

/*
 * Returns true in a kernel that a fork request has just created. That process is still inside the
 * original kernel's request loop, and must return from it without using the original's channels.
 */
static inline bool runtime_is_new_copy(const struct runtime *runtime)
{
    return runtime->channels == NULL;
}

/*
 * Returns true in a process that a cell's own code forked, as with os.fork(). Such a process has
 * none of the runtime's threads.
 */
bool runtime_in_forked_child(void);
