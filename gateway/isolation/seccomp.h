/*
 * The seccomp filter under which every sandbox runs. It allows all system calls except those that
 * ordinary programs do not need and exploits often do, such as mount, bpf and keyctl.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <jansson.h>

/* Appends the filter to `program` as BPF, in the form that bwrap's --seccomp option reads. */
MUST_USE bool seccomp_filter_compile(struct buffer *program, struct error *err);

/* Returns a new object that is the same filter, as the member `seccomp` of an OCI configuration. */
json_t *seccomp_filter_describe(void);
