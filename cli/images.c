/* `cellrun images`, which becomes the program cellrun-images. */
#include "cli/command.h"
#include "cli/images_settings.h"

const struct option_row images_options[] = {STORE_OPTIONS(struct images_settings), {0}};

static int run(char **arguments)
{
    return command_exec_program("cellrun-images", arguments);
}

const struct command images_command = {
    .name = "images",
    .operands = "[list | import NAME SOURCE | pull REFERENCE | remove NAME | prune]",
    .summary = "manage the images that the gateway's sandboxes can start from.",
    .options = images_options,
    .run = run,
};
