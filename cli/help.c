#include "cli/help.h"

#include "support/memory.h"

static const char *or_empty(const char *text)
{
    return text != NULL ? text : "";
}

static char *describe_option(const struct option_row *row)
{
    return row->fallback != NULL ? text_format("%s Default: %s.", row->help, row->fallback)
                                 : text_copy(row->help);
}

void help_print_overview(const struct command *const *commands, FILE *out)
{
    fputs("usage: cellrun COMMAND [OPTIONS]\n       cellrun [COMMAND] --help\n       cellrun "
          "--version\n\n",
          out);
    for (; *commands != NULL; commands++)
        fprintf(out, "  %-16s%s\n", (*commands)->name, (*commands)->summary);
}

void help_print_command(const struct command *command, FILE *out)
{
    fprintf(out, "usage: cellrun %s [OPTIONS] %s\n\n%s: %s\n\n", command->name,
            or_empty(command->operands), command->name, command->summary);
    for (const struct option_row *row = command->options; row->name != NULL; row++) {
        AUTO(freep) char *flag = text_format("--%s %s", row->name, or_empty(row->placeholder));
        AUTO(freep) char *variable = option_variable(row);
        AUTO(freep) char *description = describe_option(row);
        fprintf(out, "  %-27s %s\n      %s\n", flag, variable, description);
    }
}

/* Prints and frees `text`. Escapes each "-", or man would show a hyphen that cannot be pasted. */
static void put_roff(char *text, FILE *out)
{
    for (const char *at = text; *at != '\0'; at++) {
        if (*at == '-')
            fputc('\\', out);
        fputc(*at, out);
    }
    free(text);
}

void help_print_man_page(const struct command *const *commands, FILE *out)
{
    fputs(".TH CELLRUN 1 \"\" \"cellrun " CELLRUN_VERSION "\"\n"
          ".SH NAME\ncellrun \\- a code-execution server for AI sandboxes\n"
          ".SH SYNOPSIS\n.B cellrun\n.I COMMAND\n.RI [ OPTIONS ]\n"
          ".SH DESCRIPTION\nRuns code in stateful contexts, for E2B's SDKs and over HTTP.\n"
          "Each option can also be given as the variable beside it.\n"
          "The exit status is 2 for a mistake in the options, and 1 for any other failure.\n",
          out);
    for (; *commands != NULL; commands++) {
        const struct command *command = *commands;
        put_roff(text_format(".SS cellrun %s %s\n%s\n", command->name, or_empty(command->operands),
                             command->summary),
                 out);
        for (const struct option_row *row = command->options; row->name != NULL; row++) {
            AUTO(freep) char *variable = option_variable(row);
            AUTO(freep) char *description = describe_option(row);
            put_roff(text_format(".TP\n\\fB--%s\\fR \\fI%s\\fR (%s)\n%s\n", row->name,
                                 or_empty(row->placeholder), variable, description),
                     out);
        }
    }
    fputs(".SH SEE ALSO\nThe manual, in share/doc/cellrun.\n", out);
}
