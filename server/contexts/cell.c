#include "server/contexts/cell.h"

#include "protocol/scan.h"
#include "server/contexts/cell_internal.h"
#include "server/contexts/events.h"
#include "server/contexts/execute_request.h"
#include "server/contexts/large_document.h"
#include "server/contexts/tools.h"
#include "support/system.h"
#include "support/timer.h"

static bool is_queued(const struct cell *cell)
{
    return cell->state == CELL_QUEUED || cell->state == CELL_REQUEUED;
}

static bool sets_variables_by_code(const struct cell *cell)
{
    return cell->variables != NULL && language_of(cell)->options.is_third_party;
}

static void release_document(struct cell *cell)
{
    if (cell->is_large)
        large_document_release(context_settings(cell->job.context)->supervisor->workers,
                               cell->document);
    else
        json_decref(cell->document);
    cell->document = cell->variables = NULL;
    cell->code = cell->globals = cell->input = (struct span){0};
}

static void cell_free(struct cell *cell)
{
    cell_output_free(&cell->output);
    event_free(cell->timeout);
    release_document(cell);
    tool_calls_free(cell->tool_calls);
    json_decref(cell->tools);
    free(cell->access_token);
    free(cell);
}

/* Changing state. */

/* Sends the cell's code. Our own kernels get all that goes with it in the same request. */
static void send_code(struct cell *cell)
{
    const struct language *language = language_of(cell);
    struct execute_request request = {
        .code = cell->code,
        .large_owner = cell->is_large ? cell->document : NULL,
    };
    if (language->options.is_third_party) {
        request.allow_stdin = cell->allow_stdin || cell->input.size > 0;
        execute_request_send(kernel_of(cell), language, request);
    } else {
        AUTO(buffer_free) struct buffer tools = {0};
        if (cell->tool_calls != NULL)
            tool_calls_emit_metadata(cell->tool_calls, &tools);
        request.tools = buffer_span(&tools);
        request.globals = cell->globals;
        request.allow_stdin = cell->allow_stdin;
        request.variables = cell->variables;
        request.input = cell->input;
        execute_request_send(kernel_of(cell), language, request);
        release_document(cell);
    }
}

/* Changes the cell's state, and sends the kernel request that belongs to the new state, if any. */
static void enter_state(struct cell *cell, enum cell_state state)
{
    cell->state = state;
    if (state == CELL_SETTING_VARIABLES && cell->is_large)
        execute_request_set_large_variables(kernel_of(cell), language_of(cell), cell->variables);
    else if (state == CELL_SETTING_VARIABLES)
        execute_request_set_variables(kernel_of(cell), language_of(cell), cell->variables);
    else if (state == CELL_RUNNING)
        send_code(cell);
    else if (state == CELL_RESTORING_VARIABLES)
        execute_request_restore_variables(kernel_of(cell), language_of(cell));
}

/* Makes the kernel wait while the client is too far behind, and lets it go on otherwise. */
static void pace_kernel(struct cell *cell)
{
    if (cell->state != CELL_RUNNING || !cell->output.can_wait)
        return;
    bool is_full = cell_output_is_full(&cell->output);
    kernel_set_output_paused(kernel_of(cell), is_full);
    if (cell->tool_calls != NULL)
        tool_calls_set_paused(cell->tool_calls, is_full);
}

/* Ending. */

/* Returns the `outcome` that the log and the metrics give for a cell. */
static const char *outcome_of(const struct cell *cell)
{
    static const char *const names[] = {
        [STOP_DISCONNECTED] = "disconnected",
        [STOP_INTERRUPTED] = "interrupted",
        [STOP_TIMEOUT] = "timeout",
        [STOP_TOO_MUCH_OUTPUT] = "too_much_output",
    };
    if (cell->stop_reason != STOP_NONE)
        return names[cell->stop_reason];
    return cell->output.has_error ? "error" : "ok";
}

static void end_output(struct cell *cell, const char *outcome)
{
    cell->job.has_client = false;
    evtimer_del(cell->timeout);
    cell_output_end(&cell->output);
    telemetry_cell_ended(cell->job.context, &cell->telemetry, outcome);
    cell->observer->ended(cell->arg, outcome);
}

static void remove_and_free(struct cell *cell)
{
    context_remove_job(&cell->job);
    cell_free(cell);
}

/* Ends the cell's output. Then frees the cell, unless it has variables to restore first. */
static void finish(struct cell *cell)
{
    if (cell->stop_reason == STOP_TIMEOUT) {
        AUTO(freep)
        char *text = text_format("The cell was interrupted after %d ms.", cell->timeout_ms);
        cell_output_add_error(&cell->output, "ExecutionTimeout", text);
    } else if (cell->stop_reason != STOP_NONE && cell->state != CELL_RUNNING) {
        cell_output_add_error(&cell->output, "Interrupted",
                              "The cell was interrupted before it ran.");
    }
    end_output(cell, outcome_of(cell));

    if (!is_queued(cell) && sets_variables_by_code(cell))
        enter_state(cell, CELL_RESTORING_VARIABLES);
    else
        remove_and_free(cell);
}

static void fail(struct job *job, const struct job_failure *failure)
{
    struct cell *cell = cell_of(job);
    if (cell->state != CELL_RESTORING_VARIABLES) {
        cell_output_add_error(&cell->output, failure->name, failure->error.text);
        end_output(cell, "context_lost");
    }
    cell_free(cell);
}

/* Cuts the cell short. A queued cell is freed at once; a started one ends when its request does. */
static void stop(struct cell *cell, enum stop_reason reason)
{
    if (cell->stop_reason == STOP_NONE)
        cell->stop_reason = reason;
    cell->job.has_client = cell_output_is_open(&cell->output);
    if (is_queued(cell)) {
        finish(cell);
        return;
    }
    pace_kernel(cell);
    kernel_interrupt(kernel_of(cell));
    if (cell->tool_calls != NULL)
        tool_calls_interrupt(cell->tool_calls);
}

static void on_resume(void *arg)
{
    pace_kernel(arg);
}

static void on_disconnect(void *arg)
{
    struct cell *cell = arg;
    cell_output_detach(&cell->output);
    stop(cell, STOP_DISCONNECTED);
}

static void on_timeout(evutil_socket_t fd, short what, void *arg)
{
    stop(arg, STOP_TIMEOUT);
}

void cell_interrupt(struct cell *cell)
{
    stop(cell, STOP_INTERRUPTED);
}

void cell_abandon(struct cell *cell)
{
    stop(cell, STOP_DISCONNECTED);
}

static bool interrupt(struct job *job)
{
    struct cell *cell = cell_of(job);
    if (cell->state == CELL_RESTORING_VARIABLES)
        return false;
    stop(cell, STOP_INTERRUPTED);
    return true;
}

/* Starting. */

/* Adds the cell's number, and notices about what happened to the kernel since the previous cell. */
static void add_opening_events(struct cell *cell)
{
    struct context *context = cell->job.context;
    struct buffer *events = &cell->output.pending;
    events_add_execution_count(events, context_next_execution_count(context));

    struct list *notices = context_notices(context);
    for (size_t i = 0; i < notices->count; i++)
        events_add_notice(events, notices->items[i], system_unix_ns());
    list_free(notices);

    AUTO(freep) char *death = context_take_unreported_death(context);
    if (death != NULL) {
        AUTO(freep)
        char *text = text_format("the state was lost before this cell: the kernel %s", death);
        events_add_notice(events, text, system_unix_ns());
    }
    AUTO(freep) char *exceeded_limit = kernel_take_oom_kill(kernel_of(cell));
    if (exceeded_limit != NULL)
        events_add_notice(
            events, "before this cell, a process ran out of memory (memory_mb), and was killed",
            system_unix_ns());
}

static void start(struct job *job)
{
    struct cell *cell = cell_of(job);
    if (cell->state != CELL_REQUEUED && context_requeue_if_first_cell(job, cell->access_token)) {
        enter_state(cell, CELL_REQUEUED);
        return;
    }

    add_opening_events(cell);
    telemetry_cell_started(job->context, &cell->telemetry);
    cell->observer->started(cell->arg);
    cell_start_timeout(cell);

    struct error err;
    if (!cell_output_flush(&cell->output)) {
        finish(cell);
    } else if (!cell_open_tools(cell, &err)) {
        cell_output_add_error(&cell->output, "ToolUnavailable", err.text);
        finish(cell);
    } else if (!sets_variables_by_code(cell)) {
        enter_state(cell, CELL_RUNNING);
    } else if (language_of(cell)->quirks != NULL) {
        enter_state(cell, CELL_SETTING_VARIABLES);
    } else {
        cell_output_add_error(&cell->output, "VariablesUnsupported",
                              "This kernel's language cannot be given env_vars.");
        finish(cell);
    }
}

/* Running. */

void cell_flush_or_stop(struct cell *cell)
{
    if (cell_output_flush(&cell->output))
        pace_kernel(cell);
    else
        stop(cell, STOP_TOO_MUCH_OUTPUT);
}

static void on_variables_set(struct cell *cell, struct span reply)
{
    if (cell->stop_reason != STOP_NONE) {
        finish(cell);
    } else if (scan_is(scan_member(reply, "status"), "ok")) {
        enter_state(cell, CELL_RUNNING);
    } else {
        /* The kernel's own error is not passed on, because its traceback would show the values. */
        cell_output_add_error(&cell->output, "VariablesUnsupported",
                              "The kernel failed to set env_vars.");
        finish(cell);
    }
}

static void on_request_finished(struct job *job, struct span reply)
{
    struct cell *cell = cell_of(job);
    if (cell->state == CELL_SETTING_VARIABLES) {
        on_variables_set(cell, reply);
    } else if (cell->state == CELL_RUNNING) {
        cell_add_reply(cell, reply);
        finish(cell);
    } else {
        remove_and_free(cell);
    }
}

struct cell *cell_submit(struct context *context, struct cell_request request,
                         struct event_sink *sink)
{
    static const struct job_ops ops = {
        .start = start,
        .request_finished = on_request_finished,
        .iopub_message = cell_on_iopub_message,
        .raw_stdout = cell_on_raw_stdout,
        .input_requested = cell_on_input_requested,
        .interrupt = interrupt,
        .fail = fail,
    };

    struct cell *cell = NEW(struct cell);
    *cell = (struct cell){
        .job = {.ops = &ops, .has_client = true},
        .state = CELL_QUEUED,
        .output =
            {
                .sink = sink,
                .max_output_mb = context_settings(context)->quotas.max_output_mb,
                .can_wait = !context_language(context)->options.is_third_party,
            },
        .telemetry = telemetry_cell_queued(context, request.request_id, request.code_summary),
        .timeout = timer_new(context_event_base(context), on_timeout, cell),
        .document = json_incref(request.document),
        .code = request.code,
        .variables = request.variables,
        .globals = request.globals,
        .input = request.input,
        .is_large = request.is_large,
        .allow_stdin = request.allow_stdin,
        .timeout_ms = request.timeout_ms,
        .time_left_us = request.timeout_ms * INT64_C(1000),
        .access_token = request.access_token != NULL ? text_copy(request.access_token) : NULL,
        .tools = tools_merge(context_tools(context), request.tools),
        .tool_timeout_ms = request.tool_timeout_ms,
        .observer = request.observer,
        .arg = request.arg,
    };
    sink->on_disconnect = on_disconnect;
    sink->on_resume = on_resume;
    sink->arg = cell;
    context_submit(context, &cell->job);
    return cell;
}
