/*
 * The Bash engine: implements the runtime's engine interface (kernels/runtime/engine.h) by turning
 * Jupyter requests into requests to a bash process (shell.h). main.c passes it to the runtime.
 */
#pragma once

#include "kernels/bash/shell.h"

/* The `self` for these callbacks is a zeroed struct shell, which the caller frees afterwards. */
extern const struct engine bash_engine;
