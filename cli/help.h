/*
 * Prints --help and the man page, both from the subcommands' option tables. Each `commands` array
 * ends with NULL.
 */
#pragma once

#include "cli/command.h"

void help_print_overview(const struct command *const *commands, FILE *out);
void help_print_command(const struct command *command, FILE *out);
void help_print_man_page(const struct command *const *commands, FILE *out);
