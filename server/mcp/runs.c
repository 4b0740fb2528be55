/*
 * The tools run_code, run_command and wait. A run is one cell, with the output that no call has
 * returned yet. It outlives its call if the cell takes longer than the client will wait.
 */
#include "server/mcp/internal.h"
#include "server/mcp/output.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    PROGRESS_INTERVAL_MS = 1000,
    MAX_WAIT_S = 24 * 60 * 60,
    MAX_UNCLAIMED_RUNS = 32, /* that have ended, and that no call has waited for */
};

struct run {
    struct event_sink sink;
    struct mcp *mcp;
    char id[UUID_SIZE]; /* the execution's */
    struct output output;
    struct mcp_call *call; /* the one that is waiting, or NULL */
    int64_t deadline_ms;   /* of that call */
    struct event *timer;
    bool has_started;
    bool has_ended;
    bool is_id_known; /* to the client, which can therefore call wait */
    TAILQ_ENTRY(run) link;
};

static void run_free(struct run *run)
{
    TAILQ_REMOVE(&run->mcp->runs, run, link);
    output_free(&run->output);
    event_free(run->timer);
    free(run);
}

void runs_free(struct mcp *mcp)
{
    for (struct run *run = TAILQ_FIRST(&mcp->runs), *next; run != NULL; run = next) {
        next = TAILQ_NEXT(run, link);
        run_free(run);
    }
}

/* Answers the waiting call with the output so far. Frees the run if that is all of it. */
static void answer(struct run *run)
{
    const char *state =
        run->has_started
            ? "It is still running."
            : "It has not started, since earlier code in its context is still running.";
    AUTO(freep)
    char *postscript =
        text_format("[%s To get the rest, or to stop it, call wait with the execution \"%s\".]",
                    state, run->id);
    AUTO(buffer_free) struct buffer content = {0};
    output_emit(&run->output, run->has_ended ? NULL : postscript, &content);
    mcp_call_finish(run->call, buffer_span(&content), run->output.is_error);
    if (run->has_ended) {
        run_free(run);
        return;
    }
    run->call = NULL;
    run->is_id_known = true;
    evtimer_del(run->timer);
    output_free(&run->output);
    run->output = output_new(&run->mcp->scratch);
}

/* The run may be freed before this returns. */
static void interrupt(const struct run *run)
{
    struct execution *execution;
    struct error ignored;
    if (executions_find(registry_executions(run->mcp->registry), run->id, &execution, &ignored))
        execution_interrupt(execution);
}

/* Waiting. */

static void start_timer(struct run *run)
{
    timer_start(run->timer,
                MAX(MIN(run->deadline_ms - system_monotonic_ms(), PROGRESS_INTERVAL_MS), 0));
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct run *run = arg;
    if (system_monotonic_ms() >= run->deadline_ms) {
        answer(run);
        return;
    }
    struct span line = output_last_line(&run->output);
    mcp_call_progress(run->call,
                      line.size > 0 ? line : span_of(run->has_started ? "Running" : "Queued"));
    start_timer(run);
}

static void on_cancel(void *arg)
{
    struct run *run = arg;
    run->call = NULL;
    evtimer_del(run->timer);
    interrupt(run);
}

static void wait_for(struct run *run, struct mcp_call *call)
{
    const json_t *given = json_object_get(call->arguments, "wait_seconds");
    double seconds =
        json_is_number(given) ? MIN(json_number_value(given), MAX_WAIT_S) : MCP_DEFAULT_WAIT_S;
    run->call = call;
    run->deadline_ms = system_monotonic_ms() + (int64_t)(seconds * 1000);
    call->on_cancel = on_cancel;
    call->arg = run;
    start_timer(run);
}

bool runs_start_waiting(struct mcp *mcp, struct mcp_call *call, struct error *err)
{
    AUTO(freep)
    char *id = text_normalize(json_string_value(json_object_get(call->arguments, "execution")));
    struct run *run = TAILQ_FIRST(&mcp->runs);
    while (run != NULL && strcmp(run->id, id) != 0)
        run = TAILQ_NEXT(run, link);
    if (run == NULL)
        return error_set(
            err, ERROR_NOT_FOUND,
            "There is no execution \"%.200s\" to wait for. Its end may have been returned already.",
            id);
    if (run->call != NULL)
        answer(run); /* the client has probably given up on that earlier call */
    wait_for(run, call);
    if (run->has_ended)
        answer(run);
    else if (json_is_true(json_object_get(call->arguments, "interrupt")))
        interrupt(run);
    return true;
}

/* The cell's sink. */

static void write_lines(struct event_sink *sink, struct span lines)
{
    struct run *run = CONTAINER_OF(sink, struct run, sink);
    run->has_started = true;
    for (struct span line; span_next_line(&lines, &line);)
        output_add_event(&run->output, span_trim(line));
}

static bool is_full(struct event_sink *sink)
{
    return false;
}

static void forget_oldest_unclaimed(struct mcp *mcp)
{
    struct run *oldest = NULL;
    int count = 0;
    struct run *run;
    TAILQ_FOREACH(run, &mcp->runs, link)
        if (run->has_ended && count++ == 0)
            oldest = run;
    if (count > MAX_UNCLAIMED_RUNS)
        run_free(oldest);
}

static void end(struct event_sink *sink, struct span lines)
{
    struct run *run = CONTAINER_OF(sink, struct run, sink);
    write_lines(sink, lines);
    run->has_ended = true;
    if (run->call != NULL)
        answer(run);
    else if (run->is_id_known)
        forget_oldest_unclaimed(run->mcp);
    else
        run_free(run);
}

/* Starting. */

static bool start_run(struct mcp *mcp, struct mcp_call *call, const char *code_argument,
                      const char *language, struct error *err)
{
    static const struct event_sink_ops ops = {.write = write_lines, .is_full = is_full, .end = end};
    struct context *context;
    if (!mcp_find_context(mcp, call, language, &context, err))
        return false;

    const struct context_quotas *quotas = &registry_settings(mcp->registry)->quotas;
    const json_t *text = json_object_get(call->arguments, code_argument);
    const struct span code = {json_string_value(text), json_string_length(text)};
    const struct cell_request request = {
        .document = call->arguments,
        .is_large = code.size >= LARGE_MESSAGE_SIZE,
        .code = code,
        .code_summary = telemetry_summarize_code(code),
        .timeout_ms = quotas->timeout_ms,
        .tool_timeout_ms = quotas->tool_timeout_ms,
        .request_id = "",
    };
    struct execution *execution =
        executions_add(registry_executions(mcp->registry), context, &(struct execution_options){0});
    struct run *run = NEW(struct run);
    *run = (struct run){
        .sink.ops = &ops,
        .mcp = mcp,
        .output = output_new(&mcp->scratch),
        .timer = timer_new(context_event_base(context), on_timer, run),
    };
    memcpy(run->id, execution->id, sizeof run->id);
    TAILQ_INSERT_TAIL(&mcp->runs, run, link);
    wait_for(run, call);
    execution_submit(execution, context, request, &run->sink);
    return true;
}

bool runs_start_code(struct mcp *mcp, struct mcp_call *call, struct error *err)
{
    return start_run(mcp, call, "code", mcp_call_text(call, "language"), err);
}

bool runs_start_command(struct mcp *mcp, struct mcp_call *call, struct error *err)
{
    return start_run(mcp, call, "command", "bash", err);
}
