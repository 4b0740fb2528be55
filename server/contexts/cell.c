#include "server/contexts/cell.h"

#include "protocol/scan.h"
#include "server/contexts/events.h"
#include "server/contexts/execution.h"
#include "server/contexts/telemetry.h"
#include "server/e2b/envd.h"
#include "server/e2b/event_stream.h"
#include "support/system.h"
#include "support/timer.h"

/* The silent steps before and after the code are for stock kernels, when there are variables. */
enum step {
    STEP_WAITING,
    STEP_SETTING_VARIABLES,
    STEP_RUNNING,
    STEP_RESTORING_VARIABLES,
};

/* Why we cut it short. */
enum stop {
    STOP_NONE,
    STOP_CLIENT_LEFT,
    STOP_INTERRUPTED,
    STOP_TIMEOUT,
    STOP_OUTPUT,
};

static const char *const stop_outcomes[] = {
    [STOP_CLIENT_LEFT] = "disconnected",
    [STOP_INTERRUPTED] = "interrupted",
    [STOP_TIMEOUT] = "timeout",
    [STOP_OUTPUT] = "too_much_output",
};

struct cell {
    struct job job;
    struct audience audience;
    struct cell_record record;
    enum step step;
    enum stop stop;
    const char *outcome; /* once the client has had the end */

    struct buffer code;
    json_t *variables;
    bool must_restore;
    char *envd_token;
    bool has_given_way;  /* to the sandbox's variables; once, should they kill the kernel */
    struct buffer input; /* what is left of its stdin */
    bool allow_stdin;
    int timeout_ms;
    struct event *timeout;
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

static void cell_free(struct cell *cell)
{
    audience_free(&cell->audience);
    event_free(cell->timeout);
    buffer_free(&cell->code);
    buffer_free(&cell->input);
    json_decref(cell->variables);
    free(cell->envd_token);
    free(cell);
}

/* Ending. */

static void end_reply(struct cell *cell, const char *outcome)
{
    if (cell->outcome != NULL)
        return;
    cell->outcome = outcome;
    cell->job.has_audience = false;
    evtimer_del(cell->timeout);
    audience_end(&cell->audience);
    journal_cell_ended(cell->job.context, &cell->record, outcome);
}

/* The client need not wait for the restoring; the next cell does. */
static void conclude(struct cell *cell)
{
    if (cell->stop == STOP_TIMEOUT) {
        AUTO(freep)
        char *text = text_format("The cell was interrupted after %d ms.", cell->timeout_ms);
        audience_add_error(&cell->audience, "ExecutionTimeout", text);
    } else if (cell->stop == STOP_INTERRUPTED && cell->step != STEP_RUNNING) {
        audience_add_error(&cell->audience, "Interrupted",
                           "The cell was interrupted before it ran.");
    }
    end_reply(cell, cell->stop != STOP_NONE    ? stop_outcomes[cell->stop]
                    : cell->audience.has_error ? "error"
                                               : "ok");
    if (cell->must_restore) {
        cell->must_restore = false;
        cell->step = STEP_RESTORING_VARIABLES;
        execution_restore_variables(kernel_of(cell), language_of(cell));
    } else {
        context_release(&cell->job);
        cell_free(cell);
    }
}

static void fail(struct job *job, const struct job_failure *failure)
{
    struct cell *cell = cell_of(job);
    audience_add_error(&cell->audience, failure->name, failure->error.text);
    end_reply(cell, "context_lost");
    cell_free(cell);
}

/* Frees a cell that is still waiting. */
static void stop(struct cell *cell, enum stop why)
{
    if (cell->stop == STOP_NONE)
        cell->stop = why;
    cell->job.has_audience = audience_is_there(&cell->audience);
    if (cell->step == STEP_WAITING)
        conclude(cell);
    else
        kernel_interrupt(kernel_of(cell));
}

static void on_client_left(struct audience *audience)
{
    stop(CONTAINER_OF(audience, struct cell, audience), STOP_CLIENT_LEFT);
}

static void on_timeout(evutil_socket_t fd, short what, void *arg)
{
    stop(arg, STOP_TIMEOUT);
}

static bool interrupt(struct job *job)
{
    if (cell_of(job)->outcome != NULL)
        return false;
    stop(cell_of(job), STOP_INTERRUPTED);
    return true;
}

/* Running. */

static void turn_crlf_into_lf(struct buffer *code)
{
    AUTO(buffer_free) struct buffer typed = *code;
    *code = (struct buffer){0};
    buffer_add_lines(code, buffer_span(&typed));
}

static void run_code(struct cell *cell)
{
    const struct dialect *dialect = language_of(cell)->dialect;
    if (dialect != NULL && dialect->refuses_crlf)
        turn_crlf_into_lf(&cell->code);
    struct execution execution = {
        .code = buffer_span(&cell->code),
        .may_ask = cell->allow_stdin || cell->input.size > 0,
    };
    bool takes_data = !language_of(cell)->options.is_stock;
    if (takes_data) {
        execution.variables = cell->variables;
        execution.input = buffer_span(&cell->input);
        execution.may_ask = cell->allow_stdin;
    }
    cell->step = STEP_RUNNING;
    execution_run(kernel_of(cell), execution);
    buffer_free(&cell->code);
    if (takes_data)
        buffer_free(&cell->input);
}

static void start(struct job *job)
{
    struct cell *cell = cell_of(job);
    if (!cell->has_given_way && (cell->has_given_way = envd_precede(job, cell->envd_token)))
        return;

    struct audience *audience = &cell->audience;
    event_count(&audience->events, context_count_execution(job->context));
    AUTO(freep) char *death = context_take_unreported_death(job->context);
    if (death != NULL) {
        AUTO(freep)
        char *text = text_format("the state was lost before this cell: the kernel %s", death);
        event_notice(&audience->events, text, system_unix_ns());
    }
    if (kernel_take_oom_kill(kernel_of(cell)))
        event_notice(&audience->events,
                     "before this cell, a process ran out of memory (memory_mb), and was killed",
                     system_unix_ns());
    journal_cell_started(job->context, &cell->record);
    if (cell->timeout_ms > 0)
        timer_start(cell->timeout, cell->timeout_ms);

    const struct language *language = language_of(cell);
    if (!audience_send(audience)) {
        conclude(cell);
    } else if (cell->variables == NULL || !language->options.is_stock) {
        run_code(cell);
    } else if (language->dialect == NULL) {
        audience_add_error(audience, "VariablesUnsupported",
                           "This kernel's language cannot be given env_vars.");
        conclude(cell);
    } else {
        cell->must_restore = true;
        cell->step = STEP_SETTING_VARIABLES;
        execution_set_variables(kernel_of(cell), language, cell->variables);
    }
}

static void send_events(struct cell *cell)
{
    if (!audience_send(&cell->audience))
        stop(cell, STOP_OUTPUT);
}

/* After a timeout, the kernel's error is the interrupt's doing, and conclude says more. */
static void add_kernel_error(struct cell *cell, struct span content)
{
    struct audience *audience = &cell->audience;
    if (cell->stop == STOP_TIMEOUT)
        return;
    if (audience->has_error)
        event_further_error(&audience->events, content, system_unix_ns());
    else
        event_kernel_error(&audience->events, content,
                           language_finds_vague(language_of(cell), content));
    audience->has_error = true;
}

static void on_output(struct job *job, const struct message *message)
{
    struct cell *cell = cell_of(job);
    struct buffer *events = &cell->audience.events;
    if (cell->step != STEP_RUNNING || !audience_is_there(&cell->audience))
        return;

    struct span type = message_type(message);
    if (scan_is(type, "stream"))
        event_stream(events, message->content, system_unix_ns());
    else if (scan_is(type, "execute_result"))
        event_result(events, message->content, true);
    else if (scan_is(type, "display_data"))
        event_result(events, message->content, false);
    else if (scan_is(type, "error"))
        add_kernel_error(cell, message->content);
    send_events(cell);
}

static void on_printed(struct job *job, struct span text)
{
    struct cell *cell = cell_of(job);
    if (cell->step != STEP_RUNNING)
        return;
    event_stdout(&cell->audience.events, text, system_unix_ns());
    send_events(cell);
}

/* A stock kernel gets its stdin here, a line at a time. */
static void on_asked(struct job *job, struct span content)
{
    struct cell *cell = cell_of(job);
    struct span rest = buffer_span(&cell->input);
    if (rest.size == 0 && cell->allow_stdin && cell->stop == STOP_NONE) {
        event_input_request(&cell->audience.events, content);
        send_events(cell);
        return;
    }
    const struct dialect *dialect = language_of(cell)->dialect;
    if (rest.size == 0 && dialect != NULL && dialect->end_of_input != NULL) {
        kernel_send_input(kernel_of(cell), span_of(dialect->end_of_input));
        return;
    }
    const char *newline = memchr(rest.data, '\n', rest.size);
    size_t size = newline != NULL ? (size_t)(newline - rest.data) : rest.size;
    kernel_send_input(kernel_of(cell),
                      (struct span){rest.data, size - (size > 0 && rest.data[size - 1] == '\r')});
    buffer_drop(&cell->input, size + (newline != NULL));
}

/* What a notebook would do besides: open a pager, as for `name?`, or close the kernel. */
static void add_payloads(struct audience *audience, struct span reply)
{
    struct scan_cursor cursor = scan_items(scan_member(reply, "payload"));
    for (struct span payload; scan_next_item(&cursor, &payload);) {
        struct span source = scan_member(payload, "source");
        if (scan_is(source, "page"))
            event_result(&audience->events, payload, false);
        else if (scan_is(source, "ask_exit") && !audience->has_error)
            audience_add_error(audience, "ExitRequested", "The cell asked its kernel to exit.");
    }
}

static void add_reply(struct cell *cell, struct span reply)
{
    struct audience *audience = &cell->audience;
    struct span status = scan_member(reply, "status");
    add_payloads(audience, reply);
    if (kernel_take_oom_kill(kernel_of(cell)))
        audience_add_error(
            audience, "OutOfMemory",
            "A process of the context ran out of memory (memory_mb), and was killed.");
    if (audience->has_error || scan_is(status, "ok") || cell->stop == STOP_TIMEOUT)
        return;
    if (scan_is(status, "error"))
        add_kernel_error(cell, reply);
    else if (cell->stop == STOP_INTERRUPTED)
        audience_add_error(audience, "Interrupted", "The cell was interrupted.");
    else
        audience_add_error(audience, "ExecutionAborted",
                           "The kernel ended the cell without completing it.");
}

static void on_finished(struct job *job, struct span reply)
{
    struct cell *cell = cell_of(job);
    if (cell->step == STEP_SETTING_VARIABLES && cell->stop == STOP_NONE) {
        if (scan_is(scan_member(reply, "status"), "ok")) {
            run_code(cell);
            return;
        }
        /* The silent code's own error is not passed on: its traceback would show the values. */
        audience_add_error(&cell->audience, "VariablesUnsupported",
                           "The kernel failed to set env_vars.");
    } else if (cell->step == STEP_RUNNING) {
        add_reply(cell, reply);
    }
    conclude(cell);
}

void cell_submit(struct context *context, const struct http_call *call, struct cell_order order)
{
    static const struct job_kind kind = {
        .start = start,
        .finished = on_finished,
        .output = on_output,
        .printed = on_printed,
        .asked = on_asked,
        .interrupt = interrupt,
        .fail = fail,
    };

    struct cell *cell = NEW(struct cell);
    *cell = (struct cell){
        .job = {.kind = &kind, .has_audience = true},
        .record = journal_cell_queued(context, call->request_id, order.code),
        .variables = json_incref(order.variables),
        .allow_stdin = order.allow_stdin,
        .timeout_ms = order.timeout_ms,
        .timeout = timer_new(context_base(context), on_timeout, cell),
    };
    const char *token =
        evhttp_find_header(evhttp_request_get_input_headers(call->request), "X-Access-Token");
    cell->envd_token = token != NULL ? text_copy(token) : NULL;
    buffer_add(&cell->code, order.code.data, order.code.size);
    buffer_add(&cell->input, order.input.data, order.input.size);
    audience_open(&cell->audience, call, context_settings(context)->policy.max_output_mb,
                  on_client_left);
    context_submit(context, &cell->job);
}
