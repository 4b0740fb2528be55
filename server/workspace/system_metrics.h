/* The machine's use of processors, memory and disk, as envd's /metrics gives it. */
#pragma once

#include "support/buffer.h"

struct cpu_ticks {
    long long all;
    long long idle;
};

/* The processors' figure covers the time since *ticks, which it brings up to date. */
void vitals_render(struct buffer *json, const char *directory, struct cpu_ticks *ticks);
