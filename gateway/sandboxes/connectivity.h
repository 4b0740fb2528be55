/* Gives a sandbox its network (network/network.h) and its rules (egress/egress.h), and changes
 * them. */
#pragma once

#include "gateway/sandboxes/sandbox.h"

/* Returns what network_open needs for a sandbox of the template that has the process `pid`. */
struct network_spec connectivity_network_spec(const struct sandbox_settings *settings,
                                              const struct sandbox_template *template, pid_t pid);

/* For startup.c and sandbox.c. */

/*
 * Opens the network, with the rules of the sandbox's spec. Unless this fails,
 * sandbox_on_network_opened follows for a sandbox that is starting.
 */
MUST_USE bool connectivity_open(struct sandbox *sandbox, struct error *err);

/* Puts the rules of the sandbox's spec in force. */
MUST_USE bool connectivity_enforce(struct sandbox *sandbox, struct error *err);

/* Returns a new object of the variables that the spec's rules need, which may be empty. */
json_t *connectivity_variables(const struct sandbox *sandbox);

/* Ends the unfinished updates with `why`. */
void connectivity_fail_updates(struct sandbox *sandbox, const struct error *why);

/* Changing the rules of a live sandbox. */

/* `err` is NULL on success. */
typedef void network_updated(void *arg, const struct error *err);

/*
 * Replaces the spec's `network` and `is_offline`. The new rules hold on return. `done` follows,
 * possibly before that, when the sandbox also has the network and the variables that they need. If
 * this fails, nothing has changed, and `done` is not called.
 */
MUST_USE bool connectivity_update(struct sandbox *sandbox, json_t *policy, bool is_offline,
                                  network_updated *done, void *arg, struct error *err);
