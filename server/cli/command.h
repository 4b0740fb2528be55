/* The subcommands of `cellrun`. */
#pragma once

#include "server/cli/options.h"

enum {
    EXIT_USAGE = 2
};

struct command {
    const char *name;
    const char *summary;
    const struct option_row *options;
    int (*run)(char **arguments); /* returns the exit status */
};

extern const struct command serve_command;
extern const struct command install_kernel_command;
