/*
 * Describes a message that is too large to build on the event loop (see LARGE_MESSAGE_SIZE). The
 * supervisor builds and signs such a message on a worker thread, and then sends it.
 */
#pragma once

#include "support/buffer.h"

struct message_builder {
    /*
     * Writes the message's two JSON objects, either of which may stay empty, and frees `arg`. Is
     * called exactly once, on a worker's thread, even if the kernel has been freed meanwhile.
     */
    void (*build)(void *arg, struct buffer *metadata, struct buffer *content);
    void *arg;
};
