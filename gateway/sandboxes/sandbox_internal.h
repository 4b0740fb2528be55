/* What sandbox.c, startup.c and connectivity.c offer to each other. */
#pragma once

#include "gateway/sandboxes/sandbox.h"

/* Enters a state, and sets the timer to suit. Every change of state goes through here. */
void sandbox_set_state(struct sandbox *sandbox, enum sandbox_state state);

/* Makes sandbox->timer, which is not running yet. */
void sandbox_make_timer(struct sandbox *sandbox);

/* Kills a sandbox that is not live yet. `ended` will report `why`. */
void sandbox_fail_setup(struct sandbox *sandbox, const char *why);

/* The container's `ended` callback. `arg` is the sandbox. */
void sandbox_on_container_ended(void *arg, const struct error *why);

/* Goes on with the start. `err` is NULL if the network is open, and its rules are in force. */
void sandbox_on_network_opened(struct sandbox *sandbox, const struct error *err);
