/*
 * The handler of each type of message that a kernel accepts on its shell and control channels. A
 * handler does the work, often by calling the engine, and writes the reply's content. requests.c
 * calls the handlers, and does the receiving and sending. Private to kernels/runtime.
 */
#pragma once

#include "kernels/runtime/internal.h"

/* One request while it is being handled, with the handler's results. */
struct exchange {
    struct runtime *runtime;
    const struct message *request;
    bool is_aborted; /* the request was queued behind a cell that failed, so no cell may run */

    struct buffer reply; /* the reply's content: an open JSON object that the handler adds to */
    bool aborts_queue;   /* set by the handler if a cell failed and stop_on_error applies */
};

struct handler {
    const char *type;       /* the request's msg_type */
    const char *reply_type; /* NULL for a message that has no reply */
    void (*handle)(struct exchange *exchange);

    /*
     * Whether the control channel accepts the request too. The handler then runs on the service
     * thread, perhaps during a cell, so it may call no engine callback other than `interrupt`.
     */
    bool is_allowed_on_control;
};

/*
 * Returns the handler for a msg_type, given as a JSON string, or NULL if the channel does not
 * accept that type.
 */
const struct handler *handlers_find(struct span type, enum channel_name channel);
