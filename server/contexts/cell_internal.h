/*
 * The definition of struct cell, for the files that implement cell.h. cell.c takes a cell
 * through its states. cell_messages.c turns what the kernel sends into the cell's events, and
 * cell_tools.c does so for tool calls.
 */
#pragma once

#include "server/contexts/cell.h"
#include "server/contexts/cell_output.h"
#include "server/contexts/telemetry.h"

/*
 * A cell goes through these states in order, and may skip any but the first. The two states for
 * variables apply only to a third-party kernel, which has to be given them by silent code.
 */
enum cell_state {
    CELL_QUEUED,
    CELL_REQUEUED, /* waiting again, behind the job from the first_cell_hook */
    CELL_SETTING_VARIABLES,
    CELL_RUNNING,
    CELL_RESTORING_VARIABLES, /* the output has ended already; only the next job has to wait */
};

/* Why the server cut a cell short. If there are several reasons, the first counts. */
enum stop_reason {
    STOP_NONE,
    STOP_DISCONNECTED,
    STOP_INTERRUPTED,
    STOP_TIMEOUT,
    STOP_TOO_MUCH_OUTPUT,
};

struct cell {
    struct job job;
    enum cell_state state; /* changed only by enter_state */
    enum stop_reason stop_reason;
    struct cell_output output;
    struct cell_telemetry telemetry;
    struct event *timeout;
    int64_t time_left_us;          /* as of timeout_started_at_us */
    int64_t timeout_started_at_us; /* the timer stops while the cell waits for tools */
    struct tool_calls *tool_calls; /* see cell_tool_calls */

    /* From struct cell_request. */
    json_t *document; /* owns the next four fields; NULL once the kernel needs no more of them */
    struct span code;
    json_t *variables;
    struct span globals;
    struct span input; /* the part that the kernel has not been given yet */
    bool is_large;
    bool allow_stdin;
    int timeout_ms;
    char *access_token;
    json_t *tools; /* with the context's; may be NULL */
    int tool_timeout_ms;
    const struct cell_observer *observer;
    void *arg;
};

static inline struct cell *cell_of(struct job *job)
{
    return CONTAINER_OF(job, struct cell, job);
}

static inline struct kernel *kernel_of(const struct cell *cell)
{
    return context_kernel(cell->job.context);
}

static inline const struct language *language_of(const struct cell *cell)
{
    return context_language(cell->job.context);
}

/* Sends the pending events. Stops the cell if its output has passed a limit. */
void cell_flush_or_stop(struct cell *cell);

/* The callbacks of struct job_ops for a cell's output and prompts. */
void cell_on_iopub_message(struct job *job, const struct message *message);
void cell_on_raw_stdout(struct job *job, struct span text);
void cell_on_input_requested(struct job *job, struct span content);

/* Adds the events for the execute_reply, so that a cell that did not succeed has an error. */
void cell_add_reply(struct cell *cell, struct span reply);

/* Starts the timer of `timeout_ms`, with the time that is left. */
void cell_start_timeout(struct cell *cell);

/* Starts taking the cell's tool calls, if it has tools. */
MUST_USE bool cell_open_tools(struct cell *cell, struct error *err);
