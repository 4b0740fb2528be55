/* Turns the guest into the sandbox's server. */
#pragma once

#include "gateway/guest/guest.h"
#include "support/error.h"

/*
 * Copies in the template's files, runs its start command, and executes the server. Returns only on
 * failure.
 */
MUST_USE bool server_exec(struct guest *guest, struct error *err);
