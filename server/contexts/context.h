/*
 * A context is one session of code execution: a language, a working directory, a queue of jobs
 * (job.h), and a Jupyter kernel that runs those jobs one at a time. The context starts its kernel
 * when a job needs one, and replaces the kernel if it dies.
 *
 * The registry (registry.h) creates and owns contexts. Front ends find a context there, and queue
 * work on it through cell.h, fork.h, introspection.h and readiness.h. Call everything here from the
 * event loop's thread.
 */
#pragma once

#include "protocol/random.h"
#include "server/contexts/job.h"
#include "server/contexts/settings.h"

struct context;

/* Creating and freeing, for the registry. */

/*
 * Reports that a closed context's kernel is gone. The owner must free the context, and may do so
 * during this call.
 */
typedef void context_ended_callback(void *arg, struct context *context);

/*
 * Creates a context that has no kernel and no id yet. Takes over the contents of *language and
 * zeroes it, copies `cwd`, and borrows `settings`. If its first kernel fails to start, the context
 * closes itself, and `on_ended` follows.
 */
struct context *context_new(const struct context_settings *settings, struct language *language,
                            const char *cwd, struct limits limits, context_ended_callback *on_ended,
                            void *arg);

/* Fails the remaining jobs, kills the kernel and frees the context. Does not call `on_ended`. */
void context_free(struct context *context);

/* Gives the context `id`, or a random UUID if that is NULL. Until then, context_id returns "". */
void context_assign_id(struct context *context, const char *id);

/* Properties. The pointers are borrowed from the context. */

const char *context_id(const struct context *context);
const char *context_cwd(const struct context *context);
const struct language *context_language(const struct context *context);
struct limits context_limits(const struct context *context);
const struct context_settings *context_settings(const struct context *context);
struct event_base *context_event_base(const struct context *context);

/*
 * The tools (tools.h) that every cell of the context gets, or NULL. The context keeps a reference.
 */
json_t *context_tools(const struct context *context);
void context_set_tools(struct context *context, json_t *tools);

/* Returns the current kernel, or NULL if there is none. A running job always has a kernel. */
struct kernel *context_kernel(const struct context *context);

/* What a context is doing, in the form that clients see. */
struct context_status {
    const char *state;   /* "stopped", "starting", "idle", "busy" or "waiting_for_input" */
    bool is_busy;        /* the kernel is up, and a job is running on it */
    int queue_length;    /* not counting the running job */
    int execution_count; /* cells that the current kernel has started */
    int64_t idle_ms;     /* since the last job ended; 0 while a job is queued or running */
};

struct context_status context_status(const struct context *context);

/* Returns true once the context has been closed, and so accepts no more jobs. */
bool context_is_closed(const struct context *context);

/* Returns true if the kernel is up, has run no cell, and has no job queued or running. */
bool context_is_unused(const struct context *context);

/* Control. */

/* Fails with ERROR_LIMIT if the queue is full. Call it before queueing a client's request. */
MUST_USE bool context_check_queue_limit(const struct context *context, struct error *err);

/*
 * Adds a job to the end of the queue. The context must not be closed. None of the job's operations
 * is called before this function returns.
 */
void context_submit(struct context *context, struct job *job);

/* Interrupts the running job. If there is none or it declines, interrupts the next queued cell. */
void context_interrupt(struct context *context);

/*
 * Fails the running job and the queued ones (but see `survives_restart` in job.h), and replaces the
 * kernel. `cause` is a fixed word that goes into the log and the metrics.
 */
void context_restart(struct context *context, const char *cause);

/*
 * Closes the context for good: kills the kernel, and fails every job with this error. The
 * `on_ended` callback follows from the event loop. `error_name` must be a static string. Closing a
 * context a second time does nothing.
 */
void context_close(struct context *context, const char *error_name, const char *message);

/* Closes a new context, because the client that asked for it has left without learning its id. */
void context_abandon(struct context *context);

/*
 * Gives a new context the process `pid`, which the kernel of `original` has just forked. `kernel`
 * is the object whose connection file that process uses. The context takes ownership of `kernel`
 * even on failure, and in that case closes itself.
 */
MUST_USE bool context_adopt_fork(struct context *context, const struct context *original,
                                 struct kernel *kernel, pid_t pid, struct error *err);

/* For the implementations of jobs. */

/*
 * Answers the running job's prompt with end of file. A kernel that has no way to be told of end of
 * file gets an empty line.
 */
void context_end_input(struct context *context);

/* Returns NULL if no job is running. */
struct job *context_running_job(const struct context *context);

/* Iterates over the queued jobs. Pass NULL to get the first. Returns NULL at the end. */
struct job *context_next_queued_job(const struct context *context, const struct job *after);

/* Fails a job whose client has left, and returns true. Does nothing to a job that is running. */
bool context_withdraw_job(struct job *job);

/*
 * Removes a queued or running job from its context, so that the next job can start. Does not free
 * the job. A running job must first wait for its kernel request to finish.
 */
void context_remove_job(struct job *job);

/*
 * Records that the running `job` is about to run a cell. If that is the kernel's first cell, and
 * the first_cell_hook has a job to run before it, puts both at the head of the queue and returns
 * true. The `start` of `job` is then called again, and must not call this again: a hook's job that
 * kills each new kernel would hold the cell back for ever.
 */
bool context_requeue_if_first_cell(struct job *job, const char *access_token);

/* Returns true once the kernel's first cell has come, which is when the first_cell_hook runs. */
bool context_kernel_has_had_cell(const struct context *context);

/* Counts a cell and returns its number. Numbers start again from 1 with each new kernel. */
int context_next_execution_count(struct context *context);

/*
 * Returns how the previous kernel died, such as "exited with status 3", if no client has been told
 * yet. Otherwise returns NULL. The context forgets the text, and the caller frees it.
 */
char *context_take_unreported_death(struct context *context);

/* Gives a restored context its count of cells, and its directory unless `cwd` is NULL. */
void context_adopt_restored(struct context *context, int execution_count, const char *cwd);

/* Returns the lines that will start the next cell's stderr. The caller may add to them. */
struct list *context_notices(struct context *context);

/* What a sandbox's checkpoint holds of one context. Only server/e2b/checkpoint.c uses it. */
struct context_checkpoint {
    int execution_count; /* when the current kernel was last saved; 0 if it never was */
    bool is_restoring;
    bool has_failed_to_restore; /* the file is kept for another try, until a new save replaces it */
};

struct context_checkpoint *context_checkpoint(struct context *context);
