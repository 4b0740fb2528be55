/*
 * The runtime is the kernel side of the Jupyter protocol, shared by all of cellrun's kernels. It
 * owns the sockets, captures output, and calls an engine (engine.h) to run cells. A kernel's main
 * function calls runtime_run, or else runtime_prepare, runtime_serve and runtime_free.
 */
#pragma once

#include "kernels/runtime/engine.h"
#include "kernels/runtime/output.h"
#include "protocol/message.h"

/*
 * Creates a runtime. Borrows `engine`, and `self`, which is passed to the engine's callbacks. This
 * creates no thread, socket or descriptor, so the process can still be forked safely.
 */
struct runtime *runtime_prepare(const struct engine *engine, void *self);

/*
 * Binds the sockets in a Jupyter connection file and serves until a shutdown_request arrives. Cells
 * run on the calling thread. Takes over descriptors 1 and 2 and the fatal signals, so call it only
 * once. Fails if the sockets, the output capture or the engine cannot be started.
 *
 * In a process created by a fork request, the call continues with that request's connection file.
 */
MUST_USE bool runtime_serve(struct runtime *runtime, const char *connection_file,
                            struct error *err);

/* Frees the runtime. Does nothing if it is NULL, or in a process that a cell forked. */
void runtime_free(struct runtime *runtime);

/* Prepares, serves and frees a runtime. Logs any error, and returns the exit status for main. */
int runtime_run(const struct engine *engine, void *self, const char *connection_file);

/*
 * Forks the kernel into an independent process, as fork.h describes. Sets *pid to the new process's
 * pid in the original, and to 0 in the new process, which is killed unless it gets a shell request
 * within a minute. Call this either before runtime_serve, or from the engine's `fork` callback.
 */
MUST_USE bool runtime_fork(struct runtime *runtime, pid_t *pid, struct error *err);

/*
 * Engines may call the following functions from any thread. When the runtime is not serving, and in
 * a process that a cell forked, text is written straight to descriptor 1 or 2 and messages are
 * discarded.
 */

/* Adds text to the cell's stdout or stderr. The text is copied, and is sent in batches. */
void runtime_write(struct runtime *runtime, enum stream stream, struct span text);

/*
 * Ensures that all text from runtime_write so far comes before anything written to descriptors 1
 * and 2 from now on. Sends nothing early.
 */
void runtime_flush(struct runtime *runtime);

/*
 * Sends all text written so far. This also fixes the order between descriptors 1 and 2, which are
 * separate pipes.
 */
void runtime_send_text(struct runtime *runtime);

/* Sends the text written so far, and then publishes a message on iopub for the current request. */
void runtime_publish(struct runtime *runtime, const char *type, struct message message);

/* Appends the header of the request that is the parent of published messages, if there is one. */
void runtime_parent_header(struct runtime *runtime, struct buffer *header);

/*
 * Returns true if an interrupt has arrived since the current shell request began. An engine that
 * cannot be interrupted while it starts a cell checks this afterwards.
 */
bool runtime_was_interrupted(const struct runtime *runtime);

/*
 * Sends the pending output and closes the sockets, waiting 100 ms at most. Call this only when the
 * process is about to end without returning from its cell, as by _exit().
 */
void runtime_flush_before_exit(void);

/* Only the thread that is running a cell with allow_stdin may call the following functions. */

/*
 * Sends an input_request, which asks the client for a line. Gives up silently if the client has not
 * connected its stdin channel within two seconds.
 */
void runtime_request_input(struct runtime *runtime, struct span prompt, bool password);

/*
 * Waits for the input_reply and appends its value to `line`. Returns false after a signal, or after
 * 100 ms without a message; the caller should then check for an interrupt and call again.
 */
MUST_USE bool runtime_await_input(struct runtime *runtime, struct buffer *line);
