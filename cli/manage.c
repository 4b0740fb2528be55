/* The subcommands that work on the gateway's store. Each becomes the program cellrun-manage. */
#include "cli/command.h"
#include "cli/manage_settings.h"

static const struct option_row images_options[] = {STORE_OPTIONS(struct manage_settings), {0}};
static const struct option_row other_options[] = {STATE_DIR_OPTION(struct manage_settings), {0}};

static int run_program(const char *subject, char **arguments)
{
    AUTO(list_free) struct list words = {0};
    LIST_ADD(&words, subject);
    list_add_each(&words, (const char *const *)arguments);
    return command_exec_program("cellrun-manage", words.items);
}

static int run_images(char **arguments)
{
    return run_program("images", arguments);
}

static int run_sandboxes(char **arguments)
{
    return run_program("sandboxes", arguments);
}

static int run_templates(char **arguments)
{
    return run_program("templates", arguments);
}

static int run_volumes(char **arguments)
{
    return run_program("volumes", arguments);
}

const struct command images_command = {
    .name = "images",
    .operands = "[list | import NAME SOURCE | pull REFERENCE | remove NAME | prune]",
    .summary = "manage the images that the gateway's sandboxes can start from.",
    .options = images_options,
    .run = run_images,
};

const struct command sandboxes_command = {
    .name = "sandboxes",
    .operands = "[list | remove ID]",
    .summary = "list or delete the gateway's paused sandboxes.",
    .options = other_options,
    .run = run_sandboxes,
};

const struct command templates_command = {
    .name = "templates",
    .operands = "[list | remove NAME]",
    .summary = "list or delete the gateway's built templates and snapshots.",
    .options = other_options,
    .run = run_templates,
};

const struct command volumes_command = {
    .name = "volumes",
    .operands = "[list | remove NAME]",
    .summary = "list or delete the gateway's volumes.",
    .options = other_options,
    .run = run_volumes,
};
