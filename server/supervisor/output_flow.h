/*
 * Decides when to stop reading a kernel's iopub, for a request whose output has nowhere to go.
 *
 * A running request is paused as soon as its owner asks. A request that is ending may overrun: the
 * output that was already on its way is still read, so that the kernel is free for the next request
 * without waiting for a slow client. Only request.c uses this module.
 */
#pragma once

#include "server/supervisor/kernel_client.h"

/* How near a request is to its end. A request only moves down this list. */
enum output_stage {
    OUTPUT_RUNNING,
    OUTPUT_ENDING, /* it was interrupted or has replied, or its kernel is about to exit */
    OUTPUT_FINAL,  /* its kernel has exited, so only what the sockets hold can follow */
};

/* A zeroed struct is the state at the start of a request. */
struct output_flow {
    enum output_stage stage;
    bool wants_pause;

    /* What has been read since the pause was asked for. */
    size_t overrun_size;
    size_t overrun_messages;
};

/* Records whether the owner wants a pause. */
void output_flow_want_pause(struct output_flow *flow, bool wants_pause);

/* Moves on to `stage`, unless the request is past that stage. */
void output_flow_advance(struct output_flow *flow, enum output_stage stage);

/* Counts a message of `size` bytes that has been read from iopub. */
void output_flow_count(struct output_flow *flow, size_t size);

/* Returns true if iopub must not be read now. */
bool output_flow_must_pause(const struct output_flow *flow);
