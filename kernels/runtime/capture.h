/* Turns one of the process's descriptors into a pipe that we read. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

struct capture {
    int target;   /* the captured descriptor */
    int original; /* what it was before */
    int reader;
    int writer; /* kept, so that the pipe outlives a cell that closes the target */
    size_t capacity;
};

MUST_USE bool capture_begin(struct capture *capture, int target, struct error *err);

/* Appends everything that the pipe holds now, without waiting. */
void capture_read(const struct capture *capture, struct buffer *out);

/* Gives the descriptor back, and leaves our own open. */
void capture_restore(const struct capture *capture);

/* Gives it back and closes our own. Does nothing to a zeroed capture, and leaves one. */
void capture_end(struct capture *capture);
