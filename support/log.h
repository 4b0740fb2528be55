/* The log: one line for each event. Control characters are escaped, so no text can forge a line. */
#pragma once

#include "support/cleanup.h"

/* For processes whose descriptor 2 is not theirs to write to. Safe from any thread. */
PRINTF_LIKE(2, 3) void log_to(int fd, const char *format, ...);

#define log_line(...) log_to(STDERR_FILENO, __VA_ARGS__)
