/* The Bash engine. Its state is a struct shell, which starts zeroed. */
#pragma once

#include "kernels/bash/shell.h"

extern const struct engine bash_engine;
