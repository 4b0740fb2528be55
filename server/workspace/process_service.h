/* What process_service.c shares with stream_input.c: the parts of messages that both read. */
#pragma once

#include "server/workspace/command.h"

/*
 * Finds the newest unfinished command that `selector` names by its "tag" or its "pid". Fails with
 * ERROR_NOT_FOUND if there is none.
 */
MUST_USE bool process_service_find(const struct workspace *workspace, const json_t *selector,
                                   struct command **found, struct error *err);

/* Queues the base64 in the "stdin" or "pty" member of `input` for an unfinished command. */
MUST_USE bool process_service_write_input(struct command *command, const json_t *input,
                                          struct error *err);
