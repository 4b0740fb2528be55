/*
 * The init process of an image sandbox. It is the first in a pid namespace around the OCI runtime's
 * own, so killing it ends the sandbox and the runtime alike. It runs the runtime as root of the
 * sandbox's user namespace, so a fault in the runtime gives a sandbox no rights on the host.
 */
#pragma once

#include "gateway/container/plan_reader.h"

#include <sys/types.h>

/*
 * Starts the process, on the bundle (bundle.h), and sets *pid. The process does the handshake of
 * isolation/container.h on descriptor 0, and exits with the sandbox's status.
 */
MUST_USE bool oci_init_start(const struct plan *plan, int user_namespace_fd, pid_t *pid,
                             struct error *err);
