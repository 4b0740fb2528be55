/*
 * The command lines of `cellrun images`, `sandboxes`, `templates` and `volumes`. Those subcommands
 * (manage.c) only print their help, or run the program cellrun-manage (manage_main.c), which has
 * the store's libraries.
 */
#pragma once

#include "common/options/options.h"

struct manage_settings {
    char *state_dir; /* NULL for the default */
    int max_image_mb;
};

/* The options that the gateway has too, for a `type` with the fields of struct manage_settings. */
/* clang-format off */
#define STATE_DIR_OPTION(type)                                                                     \
    {"state-dir", "DIRECTORY", NULL,                                                               \
     "Holds all that the gateway keeps. Default: cellrun in XDG_STATE_HOME or ~/.local/state.",    \
     option_parse_path, offsetof(type, state_dir)}
#define STORE_OPTIONS(type)                                                                        \
    STATE_DIR_OPTION(type),                                                                        \
    {"max-image-mb", "MIB", "20480", "The largest image, once unpacked.", option_parse_size,       \
     offsetof(type, max_image_mb)}
/* clang-format on */
