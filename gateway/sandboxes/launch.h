/*
 * Starts the container in which a sandbox's server runs, with its sockets, saved files and volumes.
 * Private to sandbox.c and startup.c.
 */
#pragma once

#include "gateway/sandboxes/sandbox.h"

/*
 * Sets sandbox->container, whose callbacks get the sandbox. Call launch_clean_up even after a
 * failure.
 */
MUST_USE bool launch_container(struct sandbox *sandbox, struct shared_process shared,
                               const struct container_observer *observer, struct error *err);

/*
 * Once a host template's container has started: starts sandbox->copier, if there are saved files.
 * `done` then gets the sandbox.
 */
MUST_USE bool launch_copy_saved_files(struct sandbox *sandbox, storage_job_done *done,
                                      struct error *err);

/* Returns true under gVisor, where the server cannot inherit a socket that listens. */
bool launch_server_makes_socket(const struct sandbox *sandbox);

/*
 * Makes such a socket the one at host_socket_path. Returns false if the server has not made it yet.
 */
bool launch_adopt_socket(struct sandbox *sandbox);

/* Frees the container, and removes the sandbox's socket and files. */
void launch_clean_up(struct sandbox *sandbox);
