/*
 * The kernel side of the Jupyter protocol, for any engine.
 *
 * runtime_prepare makes no thread, socket or descriptor, so a prepared process can be forked.
 * runtime_serve then takes over the process: its descriptors 1 and 2, and its fatal signals.
 */
#pragma once

#include "kernels/runtime/engine.h"
#include "kernels/runtime/output.h"
#include "protocol/message.h"

/* Borrows both. */
struct runtime *runtime_prepare(const struct engine *engine, void *self);

/*
 * Serves until a shutdown_request comes, and runs cells on the calling thread. Call it once. In a
 * copy that a fork request makes, it goes on with that request's connection file.
 */
MUST_USE bool runtime_serve(struct runtime *runtime, const char *connection_file,
                            struct error *err);

void runtime_free(struct runtime *runtime);

/* All three, for a kernel's main. Returns its exit status. */
int runtime_run(const struct engine *engine, void *self, const char *connection_file);

/*
 * Makes an independent copy of the process, as split.h says. For a runtime that is not yet serving,
 * and for an engine's `fork`.
 */
MUST_USE bool runtime_split(struct runtime *runtime, pid_t *pid, struct error *err);

/*
 * For engines, from any thread. When the runtime is not serving, and in a process that a cell
 * forked, text goes straight to the descriptor and messages go nowhere.
 */

void runtime_write(struct runtime *runtime, enum stream stream, struct span text);

/* Puts all text written so far before whatever reaches descriptors 1 and 2 from now on. */
void runtime_flush(struct runtime *runtime);

/* Sends all text written so far, which also fixes the order between the two descriptors. */
void runtime_send_text(struct runtime *runtime);

/* Publishes on iopub for the current request, after the text written so far. */
void runtime_publish(struct runtime *runtime, const char *type, struct message message);

/* Appends the header of the request that published messages now belong to, if there is one. */
void runtime_parent_header(struct runtime *runtime, struct buffer *header);

/* For an engine that has a moment, as a cell starts, in which it would miss an interrupt. */
bool runtime_was_interrupted(const struct runtime *runtime);

/* Delivers pending output, for a process that is about to end without returning from its cell. */
void runtime_last_words(void);

/* For the thread that runs a cell with allow_stdin. */

void runtime_ask(struct runtime *runtime, struct span prompt, bool password);

/* Appends the answer. False when the caller should look for an interrupt and then call again. */
MUST_USE bool runtime_await_answer(struct runtime *runtime, struct buffer *line);
