/* cellrun health: a health check for images that have no curl. */
#include "cli/command.h"
#include "cli/remote.h"

enum {
    DEADLINE_MS = 5000
};

struct settings {
    struct remote remote;
};

static const struct option_row options[] = {REMOTE_OPTIONS(struct settings), {0}};

static void print_answer(void *arg, struct span answer)
{
    printf("%.*s\n", (int)answer.size, answer.data);
}

static int run(char **arguments)
{
    struct settings settings = {0};
    struct error err;
    const struct remote_request request = {HTTP_METHOD_GET, "/health", NULL, DEADLINE_MS};
    int status = EXIT_SUCCESS;
    if (!options_parse(options, arguments, &settings, &err))
        status = command_usage_error(&health_command, err.text);
    else if (!remote_call(&settings.remote, request, print_answer, NULL, &err))
        status = command_failed(&err);
    remote_free(&settings.remote);
    return status;
}

const struct command health_command = {
    .name = "health",
    .summary = "exit with 0 if a server can run code, and else with 1.",
    .options = options,
    .run = run,
};
