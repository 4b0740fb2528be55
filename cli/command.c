#include "cli/command.h"

#include "support/log.h"
#include "support/system.h"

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

int command_exec_program(const char *name, char **arguments)
{
    AUTO(list_free) struct list argv = {0};
    list_add(&argv, system_beside_executable(name));
    list_add_each(&argv, (const char *const *)arguments);
    execv(argv.items[0], argv.items);
    struct error err;
    error_fill(&err, ERROR_SYSTEM, errno, "this installation has no gateway: %s", argv.items[0]);
    return command_failed(&err);
}
