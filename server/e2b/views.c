#include "server/e2b/views.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "server/contexts/events.h"
#include "server/contexts/tools.h"

/* Contexts. */

static void emit_basic_members(struct buffer *out, const struct context *context)
{
    emit_text_member(out, "id", context_id(context));
    emit_text_member(out, "language", context_language(context)->name);
    emit_text_member(out, "cwd", context_cwd(context));
}

void view_context(struct buffer *out, const struct context *context)
{
    emit_begin_object(out);
    emit_basic_members(out, context);
    emit_end_object(out);
}

void view_restored_context(struct buffer *out, const struct context *context, struct span report)
{
    struct span skipped = scan_member(report, "skipped");
    emit_begin_object(out);
    emit_basic_members(out, context);
    emit_value_member(out, "skipped", scan_type(skipped) == SCAN_ARRAY ? skipped : span_of("[]"));
    emit_end_object(out);
}

void view_limits(struct buffer *out, struct limits limits)
{
    emit_begin_object(out);
    emit_integer_member(out, "memory_mb", limits.memory_mb);
    emit_integer_member(out, "processes", limits.processes);
    emit_key(out, "cpus");
    emit_number(out, limits.cpus);
    emit_end_object(out);
}

void view_context_details(struct buffer *out, const struct context *context)
{
    struct context_status status = context_status(context);
    const struct kernel *kernel = context_kernel(context);
    struct usage usage = kernel != NULL ? kernel_usage(kernel) : (struct usage){0};

    emit_begin_object(out);
    emit_basic_members(out, context);
    emit_text_member(out, "state", status.state);
    emit_integer_member(out, "queue_length", status.queue_length);
    emit_integer_member(out, "execution_count", status.execution_count);
    emit_integer_member(out, "memory_bytes", usage.resident_bytes);
    emit_key(out, "cpu_seconds");
    emit_fixed(out, usage.cpu_seconds, 2);
    emit_key(out, "limits");
    view_limits(out, context_limits(context));
    if (context_tools(context) != NULL) {
        emit_key(out, "tools");
        tools_emit(out, context_tools(context));
    }
    emit_end_object(out);
}

static void emit_context_item(void *arg, struct context *context)
{
    struct buffer *out = arg;
    emit_item(out);
    view_context(out, context);
}

void view_contexts(struct buffer *out, const struct registry *registry)
{
    emit_begin_array(out);
    registry_for_each(registry, emit_context_item, out);
    emit_end_array(out);
}

/* Executions. */

static void emit_time_if_set(struct buffer *out, const char *name, int64_t unix_ms)
{
    if (unix_ms == 0)
        return;
    emit_key(out, name);
    emit_time(out,
              (struct timespec){.tv_sec = unix_ms / 1000, .tv_nsec = unix_ms % 1000 * 1000000});
}

void view_execution(struct buffer *out, const struct execution *execution, const char *events_url,
                    bool has_calls)
{
    const char *unended_state = execution->started_unix_ms != 0 ? "running" : "queued";
    emit_begin_object(out);
    emit_text_member(out, "id", execution->id);
    emit_text_member(out, "context_id", execution->context_id);
    emit_bool_member(out, "detached", execution->is_detached);
    emit_text_member(out, "state", execution->cell != NULL ? unended_state : "ended");
    if (execution->outcome != NULL)
        emit_text_member(out, "outcome", execution->outcome);
    emit_time_if_set(out, "created_at", execution->created_unix_ms);
    emit_time_if_set(out, "started_at", execution->started_unix_ms);
    emit_time_if_set(out, "ended_at", execution->ended_unix_ms);
    if (execution->broadcast != NULL) {
        const struct event_log *log = broadcast_log(execution->broadcast);
        emit_integer_member(out, "first_seq", log->dropped_seq + 1);
        emit_integer_member(out, "last_seq", log->last_seq);
        emit_text_member(out, "events_url", events_url);
    }
    if (has_calls) {
        emit_key(out, "open_calls");
        tool_calls_emit_open(execution->cell != NULL ? cell_tool_calls(execution->cell) : NULL,
                             out);
    }
    emit_end_object(out);
}

/* Languages. */

static void emit_language(struct buffer *out, const char *name, struct installation installation)
{
    AUTO(language_free) struct language language = {0};
    struct error reason;
    bool is_available = language_find(name, installation, &language, &reason);

    emit_begin_object(out);
    emit_text_member(out, "name", name);
    emit_text_member(out, "kernel", language_kernel_name(&language));
    emit_bool_member(out, "available", is_available);
    if (!is_available)
        emit_text_member(out, "reason", reason.text);
    emit_end_object(out);
}

void view_languages(struct buffer *out, struct installation installation)
{
    AUTO(list_free) struct list names = language_names(installation);
    emit_begin_array(out);
    for (size_t i = 0; i < names.count; i++) {
        emit_item(out);
        emit_language(out, names.items[i], installation);
    }
    emit_end_array(out);
}

/* Introspection. */

/* Copies a member of a kernel's reply. If it lacks the right type, uses the JSON `fallback`. */
static void copy_member(struct buffer *out, struct span reply, const char *name,
                        enum scan_type type, const char *fallback)
{
    struct span value = scan_member(reply, name);
    emit_value_member(out, name, scan_type(value) == type ? value : span_of(fallback));
}

void view_completions(struct buffer *out, struct span reply)
{
    emit_begin_object(out);
    copy_member(out, reply, "matches", SCAN_ARRAY, "[]");
    copy_member(out, reply, "cursor_start", SCAN_NUMBER, "0");
    copy_member(out, reply, "cursor_end", SCAN_NUMBER, "0");
    emit_end_object(out);
}

void view_inspection(struct buffer *out, struct span reply)
{
    AUTO(buffer_free) struct buffer text = {0};
    events_decode_plain_text(scan_member(scan_member(reply, "data"), "text/plain"), &text);

    emit_begin_object(out);
    emit_bool_member(out, "found", scan_bool(scan_member(reply, "found"), false));
    emit_string_member(out, "text", buffer_span(&text));
    emit_end_object(out);
}

/* Metrics. */

static const struct metric contexts_gauge = {
    .name = "cellrun_contexts",
    .type = METRIC_GAUGE,
    .help = "Contexts.",
};
static const struct metric busy_contexts_gauge = {
    .name = "cellrun_busy_contexts",
    .type = METRIC_GAUGE,
    .help = "Contexts that are running something.",
};
static const struct metric queued_requests_gauge = {
    .name = "cellrun_queued_requests",
    .type = METRIC_GAUGE,
    .help = "Requests that wait in contexts' queues.",
};
static const struct metric memory_gauge = {
    .name = "cellrun_resident_memory_bytes",
    .type = METRIC_GAUGE,
    .help = "Resident memory; pages that kernels share count for each.",
    .labels = {"part"},
};

struct totals {
    int contexts;
    int busy_contexts;
    int queued_requests;
};

static void add_to_totals(void *arg, struct context *context)
{
    struct totals *totals = arg;
    struct context_status status = context_status(context);
    totals->contexts++;
    if (status.is_busy)
        totals->busy_contexts++;
    totals->queued_requests += status.queue_length;
}

void view_metrics(struct buffer *out, const struct registry *registry)
{
    struct totals totals = {0};
    registry_for_each(registry, add_to_totals, &totals);

    struct metrics *metrics = registry_settings(registry)->metrics;
    metrics_record(metrics, &contexts_gauge, NULL, NULL, totals.contexts);
    metrics_record(metrics, &busy_contexts_gauge, NULL, NULL, totals.busy_contexts);
    metrics_record(metrics, &queued_requests_gauge, NULL, NULL, totals.queued_requests);
    metrics_record(metrics, &memory_gauge, "server", NULL,
                   (double)processes_status(getpid()).usage.resident_bytes);
    metrics_record(metrics, &memory_gauge, "kernels", NULL,
                   (double)processes_children_usage().resident_bytes);
    metrics_render(metrics, out);
}
