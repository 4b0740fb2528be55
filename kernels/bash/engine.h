/*
 * The Bash engine: implements the runtime's engine interface (kernels/runtime/engine.h) by turning
 * Jupyter requests into requests to a bash process (shell.h). main.c passes it to the runtime.
 */
#pragma once

#include "kernels/bash/shell.h"

/* Pass this to runtime_run with a zeroed struct shell as `self`. Call shell_free afterwards. */
extern const struct engine bash_engine;
