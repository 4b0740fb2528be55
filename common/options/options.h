/*
 * Parses command-line options, as described by a table. An option called `some-name` can be given
 * as --some-name VALUE, as --some-name=VALUE, or in the variable CELLRUN_SOME_NAME.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"
#include "support/list.h"

#include <stdio.h>

/* One option. A table of them ends with a zeroed row. */
struct option_row {
    const char *name;
    const char *placeholder; /* stands for the value in --help; NULL for a switch */
    const char *fallback;    /* the default value; may be NULL */
    const char *help;

    /* Parses the value, and stores it in the field at `offset` in the settings. */
    bool (*parse)(const char *text, void *field, struct error *err);
    size_t offset;
};

/*
 * Fills in `settings` from `arguments`, which ends with NULL, and from the environment. The command
 * line wins over the environment. If an option is repeated, the last value wins, unless its
 * placeholder ends in ",...": then the values are joined with commas.
 */
MUST_USE bool options_parse(const struct option_row *rows, char **arguments, void *settings,
                            struct error *err);

/*
 * Like options_parse, but also collects the arguments that are not options in `operands`. For each
 * letter X in `letters`, -X is short for the first option whose name starts with X.
 */
MUST_USE bool options_parse_all(const struct option_row *rows, const char *letters,
                                char **arguments, void *settings, struct list *operands,
                                struct error *err);

/* Returns true if `typed` is likely a typo or an abbreviation of `known`. */
bool options_is_near(const char *known, struct span typed);

/*
 * Erases the value of option `name` from this process's arguments and environment, and makes the
 * process non-dumpable, so that other processes of the same user cannot read the secret from /proc.
 */
void options_hide_secret(char **arguments, const char *name);

/* Returns the name of the option's environment variable. The caller frees it. */
char *option_variable(const struct option_row *row);

/* Parsers for struct option_row, by the type of the field that they fill. */
typedef bool option_parser(const char *text, void *field, struct error *err);

/* int */
MUST_USE option_parser option_parse_port;
MUST_USE option_parser option_parse_pid;
MUST_USE option_parser option_parse_count;    /* from 0 */
MUST_USE option_parser option_parse_size;     /* from 1 */
MUST_USE option_parser option_parse_duration; /* such as 1.5s or 10m; stores milliseconds */

/* double */
MUST_USE option_parser option_parse_cpus;

/* bool */
MUST_USE option_parser option_parse_switch;
MUST_USE option_parser option_parse_log_format; /* true for json, false for text */

/* char *, which the owner of the settings frees */
MUST_USE option_parser option_parse_text;
MUST_USE option_parser option_parse_host;
MUST_USE option_parser option_parse_directory; /* stores an absolute path */
MUST_USE option_parser option_parse_path;      /* stores an absolute path, which need not exist */
MUST_USE option_parser option_parse_program;   /* searches PATH, and stores an absolute path */
MUST_USE option_parser option_parse_token;
MUST_USE option_parser option_parse_token_file; /* stores the token that is in the file */

/* struct list, from items with commas or spaces between them */
MUST_USE option_parser option_parse_names;
MUST_USE option_parser option_parse_origins;

/* struct list of real paths, from items with commas between them */
MUST_USE option_parser option_parse_directories;

/* struct endpoint */
MUST_USE option_parser option_parse_url;

/* struct account */
MUST_USE option_parser option_parse_user;
