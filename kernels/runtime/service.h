/*
 * The service thread does the runtime's work that must continue while the main thread runs a cell.
 * It answers the control and heartbeat channels, welcomes iopub subscribers, sends batched output,
 * and kills the kernel's session if the process that launched the kernel exits.
 *
 * The thread never waits for the engine, so a cell that holds the interpreter's lock, such as
 * Python's GIL, delays none of this.
 */
#pragma once

#include "kernels/runtime/internal.h"

struct service;

/*
 * Starts the thread, and arranges for it to send the pending output if the process dies (see
 * fatal.h). Borrows the runtime, whose channels and output must exist. The caller passes *out to
 * service_stop.
 */
MUST_USE bool service_start(struct runtime *runtime, struct service **out, struct error *err);

/* Has the thread send the pending output and close the channels, joins it, and frees `service`. */
void service_stop(struct service *service);
