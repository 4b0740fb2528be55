/*
 * The subcommands of `cellrun`. Each defines a struct command in its own file, and main.c lists
 * them.
 */
#pragma once

#include "common/options/options.h"

enum {
    EXIT_USAGE = 2
};

struct command {
    const char *name;
    const char *operands; /* how --help shows them; NULL if it takes none */
    const char *summary;
    const struct option_row *options;
    int (*run)(char **arguments); /* returns the exit status */
};

/* The options --python and --node, for a settings struct `type` that has fields of those names. */
/* clang-format off */
#define INTERPRETER_OPTIONS(type)                                                                 \
    {"python", "PATH", NULL,                                                                      \
     "The Python for Python cells. Default: the one that pip or scripts/run set up, or PATH's.",    \
     option_parse_program, offsetof(type, python)},                                               \
    {"node", "PATH", NULL,                                                                        \
     "The Node for JavaScript and TypeScript. Default: PATH's, unless scripts/run chose another.", \
     option_parse_program, offsetof(type, node)}

/* The options for the deadlines of struct http_settings, for a `type` with fields of those names. */
#define HTTP_TIMEOUT_OPTIONS(type)                                                                \
    {"header-timeout", "TIME", "30s", "A request's headers must arrive in this time; 0 is no limit.", \
     option_parse_duration, offsetof(type, header_timeout_ms)},                                   \
    {"body-timeout", "TIME", "60s", "Refuse a request whose body pauses this long; 0 is no limit.", \
     option_parse_duration, offsetof(type, body_timeout_ms)}

/* The option --parent-pid, for a `type` with a field of that name. */
#define PARENT_PID_OPTION(type)                                                                   \
    {"parent-pid", "PID", NULL, "Shut down when this process ends.", option_parse_pid,            \
     offsetof(type, parent_pid)}
/* clang-format on */

/* These two print the reason on stderr, and return the status to exit with. */
int command_usage_error(const struct command *command, const char *why);
int command_failed(const struct error *err);

/* Replaces this process with one of the gateway's programs. Returns an exit status on failure. */
int command_exec_program(const char *name, char **arguments);

extern const struct command serve_command;
extern const struct command images_command;
extern const struct command sandboxes_command;
extern const struct command templates_command;
extern const struct command volumes_command;
extern const struct command gateway_command;
extern const struct command mcp_command;
extern const struct command exec_command;
extern const struct command attach_command;
extern const struct command contexts_command;
extern const struct command health_command;
extern const struct command doctor_command;
extern const struct command install_kernel_command;
