/*
 * Shows a cell's events for `cellrun exec`: prints its text on stdout and stderr, and saves its
 * images as files.
 */
#pragma once

#include "support/buffer.h"

/* Set `as_json` and `image_directory`, and zero the other fields. */
struct transcript {
    bool as_json;
    const char *image_directory;

    int status; /* for the process to exit with */
    bool has_ended;
    bool is_mid_line; /* stdout so far does not end with a newline */
    int output_errno; /* why some of stdout was lost; 0 if none was */
};

/* Shows one event. It is a callback for remote_call, and `arg` is the transcript. */
void transcript_add(void *arg, struct span event);
