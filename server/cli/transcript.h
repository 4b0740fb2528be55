/* Shows a cell's events on a terminal: text on stdout and stderr, and images as files. */
#pragma once

#include "support/buffer.h"

/* Set the first two, and zero the rest. */
struct transcript {
    bool as_json;
    const char *image_directory;

    bool has_error;
    bool has_ended;
    bool is_in_a_line; /* stdout does not end with a newline */
};

/* Takes one event, for remote_call. */
void transcript_add(void *transcript, struct span event);
