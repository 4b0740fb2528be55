/* cellrun: picks the subcommand, and answers --help and --version for all of them. */
#include "server/cli/command.h"
#include "support/log.h"

#include <fcntl.h>
#include <string.h>

static const struct command *const commands[] = {&serve_command, &doctor_command,
                                                 &install_kernel_command};

static void print_help(const struct command *only, FILE *out)
{
    fprintf(out, "usage: cellrun %s [OPTIONS]\n       cellrun --help | --version\n",
            only != NULL ? only->name : "COMMAND");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (only != NULL && only != commands[i])
            continue;
        fprintf(out, "\n%s: %s\n\n", commands[i]->name, commands[i]->summary);
        options_print_help(commands[i]->options, out);
    }
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; name != NULL && i < COUNT_OF(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

static bool has_flag(char **arguments, const char *flag)
{
    while (*arguments != NULL)
        if (strcmp(*arguments++, flag) == 0)
            return true;
    return false;
}

/* If one of them were closed, a socket would take its number and receive our log. */
static void occupy_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    closep(&fd);
}

int main(int argc, char **argv)
{
    occupy_standard_descriptors();
    const struct command *command = find_command(argc > 1 ? argv[1] : NULL);
    if (has_flag(argv, "--help") || has_flag(argv, "-h")) {
        print_help(command, stdout);
        return EXIT_SUCCESS;
    }
    if (has_flag(argv, "--version")) {
        puts("cellrun " CELLRUN_VERSION);
        return EXIT_SUCCESS;
    }
    if (command != NULL)
        return command->run(argv + 2);

    if (argc > 1)
        log_line("unknown command %s; see cellrun --help", argv[1]);
    else
        print_help(NULL, stderr);
    return EXIT_USAGE;
}
