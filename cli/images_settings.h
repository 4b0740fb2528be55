/*
 * The command line of `cellrun images`. That subcommand (images.c) only prints its help, or runs
 * the program cellrun-images (images_main.c), which has the store's libraries.
 */
#pragma once

#include "common/options/options.h"

struct images_settings {
    char *state_dir; /* NULL for the default */
    int max_image_mb;
};

extern const struct option_row images_options[];

/* The options that the gateway has too, for a `type` with the fields of struct images_settings. */
/* clang-format off */
#define STORE_OPTIONS(type)                                                                        \
    {"state-dir", "DIRECTORY", NULL,                                                               \
     "Holds images, templates and the CA. Default: cellrun in XDG_STATE_HOME or ~/.local/state.",  \
     option_parse_path, offsetof(type, state_dir)},                                                \
    {"max-image-mb", "MIB", "20480", "The largest image, once unpacked.", option_parse_size,       \
     offsetof(type, max_image_mb)}
/* clang-format on */
