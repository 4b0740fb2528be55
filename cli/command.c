#include "cli/command.h"

#include "support/log.h"

int command_usage_error(const struct command *command, const char *why)
{
    log_line("%s; see cellrun %s --help", why, command->name);
    return EXIT_USAGE;
}

int command_failed(const struct error *err)
{
    log_line("%s", err->text);
    return EXIT_FAILURE;
}
