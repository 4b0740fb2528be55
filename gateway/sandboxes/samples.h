/* A sandbox's recent measurements, for the metrics routes. */
#pragma once

#include "gateway/isolation/container.h"

enum {
    SANDBOX_MAX_SAMPLES = 60
};

/* One measurement of a sandbox's use of resources. */
struct sandbox_sample {
    int64_t unix_ms;
    double cpu_percent; /* since the previous sample, where 100 is one processor; 0 in the first */
    struct container_usage usage;
};

struct sandbox_samples {
    struct sandbox_sample items[SANDBOX_MAX_SAMPLES]; /* the oldest first */
    size_t count;
};

/*
 * Measures a running sandbox and appends the result, dropping the oldest sample if they are full.
 * Does nothing if the last sample is under 200 ms old. Fails with ERROR_UNAVAILABLE if the gateway
 * is out of descriptors.
 */
MUST_USE bool sandbox_samples_add(struct sandbox_samples *samples,
                                  const struct container *container, struct error *err);
