/*
 * The runtime's request loop. It receives requests on the shell or control channel, passes each to
 * its handler (see handlers.h), and sends the reply between a busy and an idle status. The main
 * thread runs it for the shell channel, and the service thread for the control channel.
 */
#pragma once

#include "kernels/runtime/internal.h"

/*
 * Handles every request that is waiting on the channel. Returns when none is left, when the kernel
 * is shutting down, or in the new process after a fork request.
 */
void requests_serve(struct runtime *runtime, enum channel_name channel);
