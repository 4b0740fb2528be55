/*
 * Gives Python kernels their processes: by a fork of a template when one is ready, else cold.
 *
 * A bare template comes up first, since it is quick. If there are modules to preload, a second one
 * is built meanwhile and then takes its place. Both are built again after a death or an install.
 */
#pragma once

#include "server/pool/python.h"

struct forge;

/*
 * `changed` is called from the loop when a template has come up, and when the bare one could not.
 * Borrows supervisor, cwd and what the settings point to.
 */
struct forge *forge_new(const struct supervisor *supervisor, struct python_settings settings,
                        const char *cwd, void (*changed)(void *arg), void *arg);

void forge_free(struct forge *forge);

/* Starts to build a template if there is none, or if packages have been installed since. */
void forge_renew_if_needed(struct forge *forge);

bool forge_is_ready(const struct forge *forge);

/* For a new kernel, which its owner may free at any time. A failure reaches it as its death. */
void forge_supply(struct forge *forge, struct kernel *kernel, const char *cwd);

/* The same, never by a fork. */
void forge_supply_cold(struct forge *forge, struct kernel *kernel, const char *cwd);
