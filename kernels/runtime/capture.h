/*
 * Redirects one of this process's descriptors into a pipe that the process itself reads. output.c
 * uses this on descriptors 1 and 2, to collect what C libraries and child processes print.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

struct capture {
    int target_fd;   /* the descriptor that is redirected, such as 1 */
    int original_fd; /* a duplicate of what target_fd was before */
    int read_fd;     /* the pipe's read end, which is non-blocking */
    int write_fd;    /* the pipe's write end; keeps the pipe open if a cell closes target_fd */
    size_t capacity; /* the pipe's size in bytes; 0 if nothing is being captured */
};

/* Redirects target_fd into a new pipe. On failure, changes neither target_fd nor *capture. */
MUST_USE bool capture_begin(struct capture *capture, int target_fd, struct error *err);

/* Appends everything that the pipe holds to `out`. Never blocks. */
void capture_read(const struct capture *capture, struct buffer *out);

/* Points target_fd back at its original file. The capture's own descriptors stay open. */
void capture_restore(const struct capture *capture);

/*
 * Restores target_fd, closes the capture's own descriptors and zeroes the struct. Does nothing if
 * the struct is already zeroed.
 */
void capture_end(struct capture *capture);
