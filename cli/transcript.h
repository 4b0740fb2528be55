/* Shows a cell's events on a terminal: text on stdout and stderr, and images as files. */
#pragma once

#include "support/buffer.h"

/* Set the first two, and zero the rest. */
struct transcript {
    bool as_json;
    const char *image_directory;

    int status; /* for the process to exit with */
    bool has_ended;
    bool is_in_a_line; /* stdout does not end with a newline */
    int output_errno;  /* why some of stdout was lost; 0 if none was */
};

/* Takes one event, for remote_call. `arg` is the transcript. */
void transcript_add(void *arg, struct span event);
