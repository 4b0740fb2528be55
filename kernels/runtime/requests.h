/* Requests on the shell and control channels: the table of their handlers, and the handlers. */
#pragma once

#include "kernels/runtime/internal.h"

/* Answers every request that is waiting on the channel. */
void requests_serve(struct runtime *runtime, enum channel_name channel);
