/*
 * Shows a cell's events for `cellrun exec` and `cellrun attach`: prints its text on stdout and
 * stderr, and saves its images as files.
 */
#pragma once

#include "common/options/options.h"
#include "support/buffer.h"

/* Zero it, and let TRANSCRIPT_OPTIONS fill in the first two fields. */
struct transcript {
    bool as_json;
    char *image_directory; /* NULL for the current one */

    int status; /* for the process to exit with */
    bool has_ended;
    bool is_mid_line; /* stdout so far does not end with a newline */
    int output_errno; /* why some of stdout was lost; 0 if none was */
};

/* The options for a settings struct `type` with a field `transcript`. */
/* clang-format off */
#define TRANSCRIPT_OPTIONS(type)                                                                   \
    {"json", NULL, NULL, "Print the events as they are, and save no images.", option_parse_switch, \
     offsetof(type, transcript.as_json)},                                                          \
    {"image-dir", "DIRECTORY", NULL, "Where images are saved. Default: the current one.",          \
     option_parse_directory, offsetof(type, transcript.image_directory)}
/* clang-format on */

void transcript_free(struct transcript *transcript);

/* Fails if some output could not be written, or if the cell's last event has not come. */
MUST_USE bool transcript_check_complete(const struct transcript *transcript, struct error *err);

/* Shows one event. It is a callback for remote_call, and `arg` is the transcript. */
void transcript_add(void *arg, struct span event);
