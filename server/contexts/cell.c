#include "server/contexts/cell.h"

#include "protocol/scan.h"
#include "server/contexts/cell_output.h"
#include "server/contexts/events.h"
#include "server/contexts/execution.h"
#include "server/contexts/large_document.h"
#include "support/system.h"
#include "support/timer.h"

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

    /* From struct cell_request. */
    json_t *document; /* owns the next three fields; NULL once the kernel needs no more of them */
    struct span code;
    json_t *variables;
    struct span input; /* the part that the kernel has not been given yet */
    bool is_large;
    bool allow_stdin;
    int timeout_ms;
    char *access_token;
};

static struct cell *cell_of(struct job *job)
{
    return CONTAINER_OF(job, struct cell, job);
}

static struct kernel *kernel_of(const struct cell *cell)
{
    return context_kernel(cell->job.context);
}

static const struct language *language_of(const struct cell *cell)
{
    return context_language(cell->job.context);
}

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
    cell->code = cell->input = (struct span){0};
}

static void cell_free(struct cell *cell)
{
    cell_output_free(&cell->output);
    event_free(cell->timeout);
    release_document(cell);
    free(cell->access_token);
    free(cell);
}

/* Changing state. */

/* Sends the cell's code. Our own kernels get its variables and stdin in the same request. */
static void send_code(struct cell *cell)
{
    const struct language *language = language_of(cell);
    struct execution execution = {
        .code = cell->code,
        .large_owner = cell->is_large ? cell->document : NULL,
    };
    if (language->options.is_third_party) {
        execution.allow_stdin = cell->allow_stdin || cell->input.size > 0;
        execution_run(kernel_of(cell), language, execution);
    } else {
        execution.allow_stdin = cell->allow_stdin;
        execution.variables = cell->variables;
        execution.input = cell->input;
        execution_run(kernel_of(cell), language, execution);
        release_document(cell);
    }
}

/* Changes the cell's state, and sends the kernel request that belongs to the new state, if any. */
static void enter_state(struct cell *cell, enum cell_state state)
{
    cell->state = state;
    if (state == CELL_SETTING_VARIABLES && cell->is_large)
        execution_set_large_variables(kernel_of(cell), language_of(cell), cell->variables);
    else if (state == CELL_SETTING_VARIABLES)
        execution_set_variables(kernel_of(cell), language_of(cell), cell->variables);
    else if (state == CELL_RUNNING)
        send_code(cell);
    else if (state == CELL_RESTORING_VARIABLES)
        execution_restore_variables(kernel_of(cell), language_of(cell));
}

/* Makes the kernel wait while the client is too far behind, and lets it go on otherwise. */
static void pace_kernel(struct cell *cell)
{
    if (cell->state == CELL_RUNNING && cell->output.can_wait)
        kernel_set_output_paused(kernel_of(cell), cell_output_is_full(&cell->output));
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
    } else if (cell->stop_reason == STOP_INTERRUPTED && cell->state != CELL_RUNNING) {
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

static bool interrupt(struct job *job)
{
    struct cell *cell = cell_of(job);
    if (cell->state == CELL_RESTORING_VARIABLES)
        return false;
    stop(cell, STOP_INTERRUPTED);
    return true;
}

/* Starting. */

/*
 * Returns the job that must run before this cell, or NULL. A cell waits for such a job only once,
 * because a job that kills each new kernel would otherwise hold the cell back for ever.
 */
static struct job *new_first_cell_job(const struct cell *cell)
{
    struct context *context = cell->job.context;
    const struct first_cell_hook *hook = &context_settings(context)->first_cell_hook;
    if (cell->state == CELL_REQUEUED || hook->new_job == NULL)
        return NULL;
    if (!context_claim_first_cell(context))
        return NULL;
    return hook->new_job(hook->arg, context, cell->access_token);
}

/* Adds the cell's number, and notices about what happened to the kernel since the previous cell. */
static void add_opening_events(struct cell *cell)
{
    struct context *context = cell->job.context;
    struct buffer *events = &cell->output.pending;
    events_add_execution_count(events, context_next_execution_count(context));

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
    struct job *first = new_first_cell_job(cell);
    if (first != NULL) {
        enter_state(cell, CELL_REQUEUED);
        context_requeue_behind(job, first);
        return;
    }

    add_opening_events(cell);
    telemetry_cell_started(job->context, &cell->telemetry);
    if (cell->timeout_ms > 0)
        timer_start(cell->timeout, cell->timeout_ms);

    if (!cell_output_flush(&cell->output)) {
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

/* Turning the kernel's messages into events. */

static void flush_or_stop(struct cell *cell)
{
    if (cell_output_flush(&cell->output))
        pace_kernel(cell);
    else
        stop(cell, STOP_TOO_MUCH_OUTPUT);
}

static void add_kernel_error(struct cell *cell, struct span content)
{
    /* After a timeout, the error comes from our own interrupt, and finish adds a clearer one. */
    if (cell->stop_reason == STOP_TIMEOUT)
        return;
    cell_output_add_kernel_error(&cell->output, content,
                                 language_error_is_vague(language_of(cell), content));
}

static void on_iopub_message(struct job *job, const struct message *message)
{
    struct cell *cell = cell_of(job);
    struct buffer *events = &cell->output.pending;
    if (cell->state != CELL_RUNNING || !cell_output_is_open(&cell->output))
        return;

    struct span type = message_type(message);
    if (scan_is(type, "stream"))
        events_add_stream(events, message->content, system_unix_ns());
    else if (scan_is(type, "execute_result"))
        events_add_result(events, message->content, true);
    else if (scan_is(type, "display_data"))
        events_add_result(events, message->content, false);
    else if (scan_is(type, "error"))
        add_kernel_error(cell, message->content);
    flush_or_stop(cell);
}

static void on_raw_stdout(struct job *job, struct span text)
{
    struct cell *cell = cell_of(job);
    if (cell->state != CELL_RUNNING)
        return;
    events_add_stdout(&cell->output.pending, text, system_unix_ns());
    flush_or_stop(cell);
}

/* Answers a prompt with the next line of the cell's stdin, without its LF or CRLF. */
static void send_input_line(struct cell *cell)
{
    struct span line = cell->input;
    size_t consumed = line.size;
    const char *newline = memchr(line.data, '\n', line.size);
    if (newline != NULL) {
        line.size = (size_t)(newline - line.data);
        consumed = line.size + 1;
    }
    if (line.size > 0 && line.data[line.size - 1] == '\r')
        line.size--;
    kernel_send_input(kernel_of(cell), line);
    cell->input = (struct span){cell->input.data + consumed, cell->input.size - consumed};
}

/*
 * Answers a prompt from the cell's stdin (only a third-party kernel gets stdin this way), or else
 * passes the prompt on to the client, or else answers that the input has ended.
 */
static void on_input_requested(struct job *job, struct span content)
{
    struct cell *cell = cell_of(job);
    const struct kernel_quirks *quirks = language_of(cell)->quirks;
    if (cell->input.size > 0) {
        send_input_line(cell);
    } else if (cell->allow_stdin && cell->stop_reason == STOP_NONE) {
        events_add_input_request(&cell->output.pending, content);
        flush_or_stop(cell);
    } else if (quirks != NULL && quirks->end_of_input != NULL) {
        kernel_send_input(kernel_of(cell), span_of(quirks->end_of_input));
    } else {
        kernel_send_input(kernel_of(cell), span_of(""));
    }
}

/* Reports the reply's payloads, which ask a notebook to open a pager (for `name?`) or to exit. */
static void add_payloads(struct cell_output *output, struct span reply)
{
    struct scan_cursor cursor = scan_items(scan_member(reply, "payload"));
    for (struct span payload; scan_next_item(&cursor, &payload);) {
        struct span source = scan_member(payload, "source");
        if (scan_is(source, "page"))
            events_add_result(&output->pending, payload, false);
        else if (scan_is(source, "ask_exit") && !output->has_error)
            cell_output_add_error(output, "ExitRequested", "The cell asked its kernel to exit.");
    }
}

/* Adds the events for the execute_reply, so that a cell that did not succeed has an error. */
static void add_reply(struct cell *cell, struct span reply)
{
    struct cell_output *output = &cell->output;
    struct span status = scan_member(reply, "status");
    add_payloads(output, reply);
    AUTO(freep) char *exceeded_limit = kernel_take_oom_kill(kernel_of(cell));
    if (exceeded_limit != NULL) {
        AUTO(freep)
        char *text = text_format("A process of the context ran out of memory (%s), and was killed.",
                                 exceeded_limit);
        cell_output_add_error(output, "OutOfMemory", text);
    }
    if (output->has_error || scan_is(status, "ok") || cell->stop_reason == STOP_TIMEOUT)
        return;
    if (scan_is(status, "error"))
        add_kernel_error(cell, reply);
    else if (cell->stop_reason == STOP_INTERRUPTED)
        cell_output_add_error(output, "Interrupted", "The cell was interrupted.");
    else
        cell_output_add_error(output, "ExecutionAborted",
                              "The kernel ended the cell without completing it.");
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
        add_reply(cell, reply);
        finish(cell);
    } else {
        remove_and_free(cell);
    }
}

void cell_submit(struct context *context, struct cell_request request, struct event_sink *sink)
{
    static const struct job_ops ops = {
        .start = start,
        .request_finished = on_request_finished,
        .iopub_message = on_iopub_message,
        .raw_stdout = on_raw_stdout,
        .input_requested = on_input_requested,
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
        .input = request.input,
        .is_large = request.is_large,
        .allow_stdin = request.allow_stdin,
        .timeout_ms = request.timeout_ms,
        .access_token = request.access_token != NULL ? text_copy(request.access_token) : NULL,
    };
    sink->on_disconnect = on_disconnect;
    sink->on_resume = on_resume;
    sink->arg = cell;
    context_submit(context, &cell->job);
}
