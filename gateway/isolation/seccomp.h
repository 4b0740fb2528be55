/* The sandboxes' seccomp filter: the parts of Linux that no ordinary program needs, and exploits
 * do. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

/* Gives the BPF program, as bubblewrap takes it. */
MUST_USE bool filter_compile(struct buffer *program, struct error *err);
