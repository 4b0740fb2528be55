/*
 * Reports how much of the machine's CPU, memory and disk is in use, in the JSON format that E2B's
 * envd uses for GET /metrics.
 */
#pragma once

#include "support/buffer.h"

/* The time that all CPUs together have spent since boot, in clock ticks, from /proc/stat. */
struct cpu_ticks {
    long long total;
    long long idle; /* includes time spent waiting for I/O */
};

/*
 * Appends the JSON object. The disk figures are for the file system that holds `directory`. The CPU
 * figure is the average since the sample in *ticks, or since boot if that is zeroed, and *ticks is
 * then updated. A figure that cannot be read is reported as 0.
 */
void system_metrics_emit(struct buffer *json, const char *directory, struct cpu_ticks *ticks);
