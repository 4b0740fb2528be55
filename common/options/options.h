/* Options from a table. Each can be given as --name VALUE, --name=VALUE or CELLRUN_NAME=VALUE. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"
#include "support/list.h"

#include <stdio.h>

struct option_row {
    const char *name;
    const char *placeholder; /* NULL for a switch, which needs no value */
    const char *fallback;    /* parsed when the option is not given; may be NULL */
    const char *help;

    /* Stores the value in the field at `offset` in the settings. */
    bool (*parse)(const char *text, void *field, struct error *err);
    size_t offset;
};

/* `rows` ends with a zeroed one. The command line wins over the environment. The values of a
 * repeated option are joined with commas if its placeholder ends in ",...". */
MUST_USE bool options_parse(const struct option_row *rows, char **arguments, void *settings,
                            struct error *err);

/* The same, with operands, and with -X for the first row that starts with each of `letters`. */
MUST_USE bool options_parse_all(const struct option_row *rows, const char *letters,
                                char **arguments, void *settings, struct list *operands,
                                struct error *err);

/* Whether `typed` is likely a slip for `known`. */
bool options_is_near(const char *known, struct span typed);

/*
 * Blanks an option's value in the arguments and the environment, and closes this
 * process's memory.
 */
void options_hide_secret(char **arguments, const char *name);

/* The caller frees it. */
char *option_variable(const struct option_row *row);

/* Parsers. Those for numbers store an int; those for names, a struct list; those for text store a
 * char *, which the settings' owner frees. */
MUST_USE bool option_parse_port(const char *text, void *field, struct error *err);
MUST_USE bool option_parse_count(const char *text, void *field, struct error *err);
MUST_USE bool option_parse_size(const char *text, void *field, struct error *err);     /* not 0 */
MUST_USE bool option_parse_duration(const char *text, void *field, struct error *err); /* in ms */
MUST_USE bool option_parse_switch(const char *text, void *field, struct error *err);   /* a bool */
MUST_USE bool option_parse_text(const char *text, void *field, struct error *err);
MUST_USE bool option_parse_names(const char *text, void *field, struct error *err);
MUST_USE bool option_parse_host(const char *text, void *field, struct error *err);
MUST_USE bool option_parse_directory(const char *text, void *field, struct error *err);
MUST_USE bool option_parse_program(const char *text, void *field, struct error *err);
MUST_USE bool option_parse_token(const char *text, void *field, struct error *err);
MUST_USE bool option_parse_token_file(const char *text, void *field, struct error *err);
MUST_USE bool option_parse_url(const char *text, void *field, struct error *err); /* an endpoint */
MUST_USE bool option_parse_origins(const char *text, void *field, struct error *err); /* as names */
MUST_USE bool option_parse_user(const char *text, void *field, struct error *err); /* an account */
MUST_USE bool option_parse_cpus(const char *text, void *field, struct error *err); /* a double */
MUST_USE bool option_parse_log_format(const char *text, void *field, struct error *err); /* JSON? */
