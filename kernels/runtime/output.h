/*
 * All that a cell prints: the engine's own writes, and what reaches descriptors 1 and 2 from
 * libraries and child processes. Merges the two in order, and hands batches to a sink.
 *
 * Safe from any thread. The sink runs under the output's lock.
 */
#pragma once

#include "kernels/runtime/batcher.h"
#include "support/error.h"

struct output;

/* Captures descriptors 1 and 2. */
MUST_USE bool output_new(batch_sink *sink, void *arg, struct output **out, struct error *err);

/* Gives the descriptors back; output_free does that too. */
void output_release_descriptors(struct output *output);
void output_free(struct output *output);

/* For a forked copy, which must touch neither the lock nor the pipes: only gives them back. */
void output_abandon(const struct output *output);

/* Text reaches the sink only between these two, and is held at other times. */
void output_open(struct output *output);
void output_close(struct output *output);

void output_write(struct output *output, enum stream stream, struct span text);

/* Fixes the order of everything written so far. Sends nothing early. */
void output_flush(struct output *output);

/* Sends everything written so far. */
void output_send(struct output *output);

/* Some thread must call output_work whenever this descriptor is readable. */
int output_fd(const struct output *output);
void output_work(struct output *output);
