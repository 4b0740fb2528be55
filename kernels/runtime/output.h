/*
 * Collects everything that a cell prints. Text has two sources: the engine calls output_write, and
 * libraries and child processes write to descriptors 1 and 2, which this module redirects into
 * pipes. The module merges the two in order, batches the text (see batcher.h) and passes each batch
 * to a sink, which in the runtime publishes a `stream` message.
 *
 * Any thread may call these functions. The sink runs with the output's mutex held, so it must not
 * call back into this module.
 */
#pragma once

#include "kernels/runtime/batcher.h"
#include "support/error.h"

struct output;

/*
 * Redirects descriptors 1 and 2 into pipes. The output starts closed; see output_open. The caller
 * frees *out with output_free. On failure, both descriptors are left as they were.
 */
MUST_USE bool output_new(batch_sink *sink, void *arg, struct output **out, struct error *err);

/* Points descriptors 1 and 2 back at their original files, and closes the pipes. */
void output_stop_capturing(struct output *output);

/* Stops capturing, and frees the output without sending its pending text. Accepts NULL. */
void output_free(struct output *output);

/*
 * In a forked kernel, points descriptors 1 and 2 back at their original files. Touches neither the
 * mutex, which may have been held at the fork, nor the pipes, which the original kernel still
 * reads. The output must not be used or freed afterwards.
 */
void output_restore_after_fork(const struct output *output);

/* Starts passing text to the sink, beginning with the text held since output_close. */
void output_open(struct output *output);

/* Sends all text written so far. Later text is held, up to BATCH_MAX_HELD, until output_open. */
void output_close(struct output *output);

/* Adds text from the engine. The text is copied, and usually reaches the sink within 10 ms. */
void output_write(struct output *output, enum stream stream, struct span text);

/*
 * Ensures that all text from output_write so far comes before anything written to descriptors 1
 * and 2 from now on. This only fixes the order: unlike output_send, it sends nothing early.
 */
void output_flush(struct output *output);

/* Sends all text written so far to the sink, if the output is open. */
void output_send(struct output *output);

/* Returns a descriptor to poll. When it is readable, a thread must call output_handle_events. */
int output_fd(const struct output *output);

/* Reads the pipes and, if the batching timer has expired, sends the text that is due. */
void output_handle_events(struct output *output);
