/* Runs a template's commands, each in a login shell that has the variables of the build. */
#pragma once

#include "gateway/guest/guest.h"
#include "support/error.h"

/* Runs a command as `user` to its end, and sets *status as a shell would. */
MUST_USE bool commands_run(const struct guest *guest, const char *user, const char *command,
                           int *status, struct error *err);

/*
 * Starts the start command, with its output going to `output_fd`, and repeats the ready command
 * until that succeeds. Fails if the start command fails first, or in a restored sandbox after half
 * a minute. After ten minutes, it ends the process.
 */
MUST_USE bool commands_start_and_await(const struct guest *guest, int output_fd, struct error *err);
