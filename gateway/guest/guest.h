/*
 * cellrun-guest: the first program in an image sandbox. It runs as the sandbox's root, and uses
 * none of the image's programs but bash. It prepares the system (system_files.h), and then follows
 * its plan, a JSON object on stdin:
 *
 *     action      "serve" to become the server, "finalize" to try the start and ready commands,
 *                 or the type of a build's step: "RUN", "COPY", "USER" or "WORKDIR"
 *     args        the server's command line, or the step's arguments
 *     variables   the environment, as an array of NAME=value; the last of a name counts
 *     config      the template's; see templates/image_template.h
 *     is_restored whether the sandbox starts from saved files
 *     listens     whether to make the server's socket, in IMAGE_RUN_PATH, rather than inherit it
 */
#pragma once

#include "support/list.h"

#include <jansson.h>
#include <stdbool.h>

/* The plan. It lasts as long as the process. */
struct guest {
    const char *action;
    struct list args;
    bool is_restored;
    bool listens;

    /* From the config. */
    const char *user;
    const char *workdir; /* NULL for the user's home */
    const char *start;   /* may be NULL, as may `ready` */
    const char *ready;
    json_t *build_variables;
};
