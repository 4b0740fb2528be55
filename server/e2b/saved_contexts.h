/* The parts of routes.c that save a context to a file, and make a context of one. */
#pragma once

#include "common/http/server.h"
#include "server/e2b/intake.h"

/* Handles POST /contexts/{id}/save. */
MUST_USE http_handler saved_contexts_post_save;

/* Restores intake->path in a new context, and replies. Deletes the context on failure. */
MUST_USE bool saved_contexts_restore(struct intake *intake, struct context *context,
                                     struct error *err);
