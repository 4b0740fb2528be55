#include "server/interpreter/cell.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "server/http/stream.h"
#include "server/interpreter/events.h"
#include "support/memory.h"
#include "support/system.h"
#include "support/timer.h"

enum {
    KEEPALIVE_MS = 5000
};

/* The silent steps before and after the code are for stock kernels, when there are variables. */
enum step {
    STEP_WAITING,
    STEP_SETTING_VARIABLES,
    STEP_RUNNING,
    STEP_RESTORING_VARIABLES,
};

struct cell {
    struct job job;
    enum step step;
    struct buffer request; /* the content of its execute_request */
    json_t *variables;
    bool must_restore;

    struct http_stream *stream; /* NULL once the client has left, or has had the end */
    struct event *keepalive;
    struct buffer events; /* made, and not yet sent */
    bool reported_error;
};

static struct cell *cell_of(struct job *job)
{
    return CONTAINER_OF(job, struct cell, job);
}

static struct kernel *kernel_of(const struct cell *cell)
{
    return context_kernel(cell->job.context);
}

static void cell_free(struct cell *cell)
{
    event_free(cell->keepalive);
    buffer_free(&cell->request);
    buffer_free(&cell->events);
    json_decref(cell->variables);
    free(cell);
}

/* Talking to the client. */

static void forget_client(struct cell *cell)
{
    cell->stream = NULL;
    cell->job.has_audience = false;
    evtimer_del(cell->keepalive);
}

static void end_stream(struct cell *cell)
{
    if (cell->stream == NULL)
        return;
    event_end(&cell->events);
    http_stream_end(cell->stream, buffer_span(&cell->events));
    forget_client(cell);
}

/* A cell has one error at most, so a second one is told on stderr. */
static void add_error(struct cell *cell, const char *name, const char *value)
{
    if (cell->reported_error)
        event_notice(&cell->events, value, system_unix_ns());
    else
        event_error(&cell->events, name, value);
    cell->reported_error = true;
}

static bool has_vague_value(const struct cell *cell, struct span error)
{
    const struct language *language = context_language(cell->job.context);
    const char *vague_name = language->dialect != NULL ? language->dialect->vague_error : NULL;
    struct span value = scan_member(error, "evalue");
    return language->options.is_stock &&
           (scan_type(value) <= SCAN_NULL || scan_is(value, "") ||
            (vague_name != NULL && scan_is(scan_member(error, "ename"), vague_name)));
}

static void add_kernel_error(struct cell *cell, struct span content)
{
    if (!cell->reported_error) {
        event_kernel_error(&cell->events, content, has_vague_value(cell, content));
        cell->reported_error = true;
        return;
    }
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(content, "ename"), &text);
    buffer_add_text(&text, ": ");
    scan_decode(scan_member(content, "evalue"), &text);
    add_error(cell, "", buffer_text(&text));
}

static void send_events(struct cell *cell)
{
    if (cell->stream == NULL || cell->events.size == 0)
        return;
    struct error err;
    bool sent = http_stream_write(cell->stream, buffer_span(&cell->events), &err);
    buffer_clear(&cell->events);
    if (sent) {
        timer_start(cell->keepalive, KEEPALIVE_MS);
        return;
    }
    add_error(cell, "OutputLost", err.text);
    end_stream(cell);
    if (cell->step == STEP_RUNNING)
        kernel_interrupt(kernel_of(cell));
}

static void on_keepalive(evutil_socket_t fd, short what, void *arg)
{
    struct cell *cell = arg;
    event_keepalive(&cell->events);
    send_events(cell);
}

static void on_client_gone(void *arg)
{
    struct cell *cell = arg;
    forget_client(cell);
    if (cell->step == STEP_WAITING) {
        context_release(&cell->job);
        cell_free(cell);
    } else if (cell->step == STEP_RUNNING) {
        kernel_interrupt(kernel_of(cell));
    }
}

/* Talking to the kernel. */

static void write_request(struct buffer *content, struct span code, bool silent)
{
    buffer_printf(content,
                  "{\"silent\":%s,\"store_history\":%s,\"user_expressions\":{},"
                  "\"allow_stdin\":false,\"stop_on_error\":false,\"code\":",
                  silent ? "true" : "false", silent ? "false" : "true");
    emit_string(content, code);
    buffer_add_text(content, "}");
}

static void run_silently(struct cell *cell, enum step step, struct span code)
{
    AUTO(buffer_free) struct buffer content = {0};
    write_request(&content, code, true);
    cell->step = step;
    kernel_request(kernel_of(cell), "execute_request",
                   (struct message){.content = buffer_span(&content)});
}

static void run_code(struct cell *cell)
{
    AUTO(buffer_free) struct buffer metadata = {0};
    if (cell->variables != NULL && !cell->must_restore) {
        AUTO(freep) char *variables = memory_check(json_dumps(cell->variables, JSON_COMPACT));
        buffer_printf(&metadata, "{\"cellrun_variables\":%s}", variables);
    }
    cell->step = STEP_RUNNING;
    kernel_request(kernel_of(cell), "execute_request",
                   (struct message){.metadata = buffer_span(&metadata),
                                    .content = buffer_span(&cell->request)});
    buffer_free(&cell->request);
}

static const struct dialect *dialect_of(const struct cell *cell)
{
    return context_language(cell->job.context)->dialect;
}

/* The client need not wait for the restoring; the next cell does. */
static void conclude(struct cell *cell)
{
    end_stream(cell);
    if (cell->must_restore) {
        cell->must_restore = false;
        run_silently(cell, STEP_RESTORING_VARIABLES, span_of(dialect_of(cell)->restore_variables));
    } else {
        context_release(&cell->job);
        cell_free(cell);
    }
}

static void start(struct job *job)
{
    struct cell *cell = cell_of(job);
    event_count(&cell->events, context_count_execution(job->context));
    AUTO(freep) char *death = context_take_unreported_death(job->context);
    if (death != NULL) {
        AUTO(freep)
        char *text = text_format("the state was lost before this cell: the kernel %s", death);
        event_notice(&cell->events, text, system_unix_ns());
    }
    send_events(cell);

    if (cell->stream == NULL) {
        conclude(cell);
    } else if (cell->variables == NULL || kernel_offers(kernel_of(cell), "variables")) {
        run_code(cell);
    } else if (dialect_of(cell) == NULL) {
        add_error(cell, "VariablesUnsupported", "This kernel's language cannot be given env_vars.");
        conclude(cell);
    } else {
        AUTO(buffer_free) struct buffer code = {0};
        dialect_of(cell)->set_variables(&code, cell->variables);
        cell->must_restore = true;
        run_silently(cell, STEP_SETTING_VARIABLES, buffer_span(&code));
    }
}

static void on_output(struct job *job, const struct message *message)
{
    struct cell *cell = cell_of(job);
    if (cell->step != STEP_RUNNING || cell->stream == NULL)
        return;

    struct span type = message_type(message);
    if (scan_is(type, "stream"))
        event_stream(&cell->events, message->content, system_unix_ns());
    else if (scan_is(type, "execute_result"))
        event_result(&cell->events, message->content, true);
    else if (scan_is(type, "display_data"))
        event_result(&cell->events, message->content, false);
    else if (scan_is(type, "error"))
        add_kernel_error(cell, message->content);
    send_events(cell);
}

static void on_printed(struct job *job, struct span text)
{
    struct cell *cell = cell_of(job);
    if (cell->step != STEP_RUNNING || cell->stream == NULL)
        return;
    event_stdout(&cell->events, text, system_unix_ns());
    send_events(cell);
}

/* What a notebook would do besides: open a pager, as for `name?`, or close the kernel. */
static void add_payloads(struct cell *cell, struct span reply)
{
    struct scan_cursor cursor = scan_items(scan_member(reply, "payload"));
    for (struct span payload; scan_next_item(&cursor, &payload);) {
        struct span source = scan_member(payload, "source");
        if (scan_is(source, "page"))
            event_result(&cell->events, payload, false);
        else if (scan_is(source, "ask_exit") && !cell->reported_error)
            add_error(cell, "ExitRequested", "The cell asked its kernel to exit.");
    }
}

static void on_finished(struct job *job, struct span reply)
{
    struct cell *cell = cell_of(job);
    struct span status = scan_member(reply, "status");
    if (cell->step == STEP_SETTING_VARIABLES && scan_is(status, "ok") && cell->stream != NULL) {
        run_code(cell);
        return;
    }

    add_payloads(cell, reply);

    /* The silent code's own error is not passed on: its traceback would show the values. */
    if (cell->step == STEP_SETTING_VARIABLES)
        add_error(cell, "VariablesUnsupported", "The kernel failed to set env_vars.");
    else if (scan_is(status, "error") && !cell->reported_error)
        add_kernel_error(cell, reply);
    else if (!scan_is(status, "ok") && !cell->reported_error)
        add_error(cell, "ExecutionAborted", "The kernel ended the cell without completing it.");
    conclude(cell);
}

static void fail(struct job *job, const struct job_failure *failure)
{
    struct cell *cell = cell_of(job);
    add_error(cell, failure->name, failure->error.text);
    end_stream(cell);
    cell_free(cell);
}

void cell_submit(struct context *context, const struct http_call *call, struct span code,
                 json_t *variables)
{
    static const struct job_kind kind = {
        .start = start,
        .finished = on_finished,
        .output = on_output,
        .printed = on_printed,
        .fail = fail,
    };

    struct cell *cell = NEW(struct cell);
    *cell = (struct cell){
        .job = {.kind = &kind, .has_audience = true},
        .variables = json_incref(variables),
        .stream = http_stream_open(call, "application/x-ndjson", on_client_gone, cell),
        .keepalive = timer_new(context_base(context), on_keepalive, cell),
    };
    write_request(&cell->request, code, false);
    timer_start(cell->keepalive, KEEPALIVE_MS);
    context_submit(context, &cell->job);
}
