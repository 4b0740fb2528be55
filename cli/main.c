/* cellrun: picks the subcommand, and answers --help and --version for all of them. */
#include "cli/help.h"
#include "support/log.h"

#include <fcntl.h>
#include <string.h>

static const struct command *const commands[] = {
    &serve_command,
    &gateway_command,
    &mcp_command,
    &images_command,
    &sandboxes_command,
    &templates_command,
    &volumes_command,
    &exec_command,
    &attach_command,
    &contexts_command,
    &health_command,
    &doctor_command,
    &install_kernel_command,
    NULL,
};

static const struct command *find_command(const char *name, bool accepts_typos)
{
    const struct command *const *command = commands;
    while (*command != NULL && strcmp((*command)->name, name) != 0 &&
           !(accepts_typos && options_is_near((*command)->name, span_of(name))))
        command++;
    return *command;
}

static bool has_flag(char **arguments, const char *flag)
{
    while (*arguments != NULL && strcmp(*arguments, "--") != 0)
        if (strcmp(*arguments++, flag) == 0)
            return true;
    return false;
}

/*
 * Opens /dev/null on any of descriptors 0 to 2 that is closed. Otherwise a socket could get that
 * number, and receive our log.
 */
static void occupy_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    closep(&fd);
}

static int report_unknown_command(const char *name)
{
    const struct command *near = find_command(name, true);
    if (name[0] == '\0')
        help_print_overview(commands, stderr);
    else if (near != NULL)
        log_line("unknown command %s; did you mean cellrun %s?", name, near->name);
    else
        log_line("unknown command %s; see cellrun --help", name);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    occupy_standard_descriptors();
    const char *name = argc > 1 ? argv[1] : "";
    const struct command *command = find_command(name, false);
    bool wants_help = has_flag(argv, "--help") || has_flag(argv, "-h") || strcmp(name, "help") == 0;
    if (wants_help && command != NULL)
        help_print_command(command, stdout);
    else if (wants_help)
        help_print_overview(commands, stdout);
    else if (has_flag(argv, "--version"))
        puts("cellrun " CELLRUN_VERSION);
    else if (strcmp(name, "--man-page") == 0)
        help_print_man_page(commands, stdout);
    else
        return command != NULL ? command->run(argv + 2) : report_unknown_command(name);
    return EXIT_SUCCESS;
}
