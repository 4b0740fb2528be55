/* What all supervised kernels share. */
#pragma once

#include "server/process/reaper.h"

#include <sys/resource.h>

struct supervisor {
    struct event_base *base;
    struct reaper *reaper;
    void *zmq;
    struct rlimit kernel_descriptor_limit;
};

/* Borrows base. Raises this process's limit on descriptors, since each kernel takes about ten. */
MUST_USE bool supervisor_init(struct supervisor *supervisor, struct event_base *base,
                              struct error *err);

/* After the last kernel is freed. Kills whatever processes the kernels left. */
void supervisor_release(struct supervisor *supervisor);
