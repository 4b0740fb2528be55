#include "server/e2b/views.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "server/contexts/events.h"

static void begin_context(struct buffer *out, const struct context *context)
{
    buffer_printf(out, "{\"id\":\"%s\",\"language\":", context_id(context));
    emit_string(out, span_of(context_language(context)->name));
    buffer_add_text(out, ",\"cwd\":");
    emit_string(out, span_of(context_cwd(context)));
}

void view_context(struct buffer *out, const struct context *context)
{
    begin_context(out, context);
    buffer_add_text(out, "}");
}

void view_context_in_full(struct buffer *out, const struct context *context)
{
    struct context_status status = context_status(context);
    const struct kernel *kernel = context_kernel(context);
    struct usage usage = kernel != NULL ? kernel_usage(kernel) : (struct usage){0};
    struct limits limits = context_limits(context);
    begin_context(out, context);
    buffer_printf(out,
                  ",\"state\":\"%s\",\"queue_length\":%d,\"execution_count\":%d,"
                  "\"memory_bytes\":%ld,\"cpu_seconds\":%.2f,"
                  "\"limits\":{\"memory_mb\":%d,\"processes\":%d,\"cpus\":%g}}",
                  status.state, status.queue_length, status.execution_count, usage.resident_bytes,
                  usage.cpu_seconds, limits.memory_mb, limits.processes, limits.cpus);
}

static void list_context(void *arg, const struct context *context)
{
    struct buffer *out = arg;
    if (out->data[out->size - 1] != '[')
        buffer_add_text(out, ",");
    view_context(out, context);
}

void view_contexts(struct buffer *out, const struct registry *registry)
{
    buffer_add_text(out, "[");
    registry_each(registry, list_context, out);
    buffer_add_text(out, "]");
}

static void view_language(struct buffer *out, const char *name, struct installation installation)
{
    AUTO(language_free) struct language language = {0};
    struct error why;
    bool is_available = language_find(name, installation, &language, &why);
    buffer_add_text(out, "{\"name\":");
    emit_string(out, span_of(name));
    buffer_add_text(out, ",\"kernel\":");
    emit_string(out, span_of(language_kernel_name(&language)));
    buffer_printf(out, ",\"available\":%s", emit_flag(is_available));
    if (!is_available) {
        buffer_add_text(out, ",\"reason\":");
        emit_string(out, span_of(why.text));
    }
    buffer_add_text(out, "}");
}

void view_languages(struct buffer *out, struct installation installation)
{
    AUTO(list_free) struct list names = language_names(installation);
    for (size_t i = 0; i < names.count; i++) {
        buffer_add_text(out, i > 0 ? "," : "[");
        view_language(out, names.items[i], installation);
    }
    buffer_add_text(out, "]");
}

static void add_member(struct buffer *out, const char *before, struct span value,
                       enum scan_type type, const char *fallback)
{
    buffer_add_text(out, before);
    emit_value(out, scan_type(value) == type ? value : span_of(fallback));
}

void view_completions(struct buffer *out, struct span reply)
{
    add_member(out, "{\"matches\":", scan_member(reply, "matches"), SCAN_ARRAY, "[]");
    add_member(out, ",\"cursor_start\":", scan_member(reply, "cursor_start"), SCAN_NUMBER, "0");
    add_member(out, ",\"cursor_end\":", scan_member(reply, "cursor_end"), SCAN_NUMBER, "0");
    buffer_add_text(out, "}");
}

void view_inspection(struct buffer *out, struct span reply)
{
    AUTO(buffer_free) struct buffer text = {0};
    event_read_lines(scan_member(scan_member(reply, "data"), "text/plain"), &text);
    buffer_printf(
        out, "{\"found\":%s,\"text\":", emit_flag(scan_flag(scan_member(reply, "found"), false)));
    emit_string(out, buffer_span(&text));
    buffer_add_text(out, "}");
}

struct census {
    int contexts;
    int busy;
    int queued;
};

static void count_context(void *arg, const struct context *context)
{
    struct census *census = arg;
    struct context_status status = context_status(context);
    census->contexts++;
    census->busy += status.is_busy;
    census->queued += status.queue_length;
}

void view_metrics(struct buffer *out, const struct registry *registry)
{
    static const struct metric contexts = {"cellrun_contexts", METRIC_GAUGE, "Contexts.", {NULL}};
    static const struct metric busy = {
        "cellrun_busy_contexts", METRIC_GAUGE, "Contexts that are running something.", {NULL}};
    static const struct metric queued = {
        "cellrun_queued_requests", METRIC_GAUGE, "Requests that wait in contexts' queues.", {NULL}};
    static const struct metric memory = {
        "cellrun_resident_memory_bytes",
        METRIC_GAUGE,
        "Resident memory; pages that kernels share count for each.",
        {"part"}};

    struct metrics *metrics = registry_settings(registry)->metrics;
    struct census census = {0};
    registry_each(registry, count_context, &census);
    metrics_record(metrics, &contexts, NULL, NULL, census.contexts);
    metrics_record(metrics, &busy, NULL, NULL, census.busy);
    metrics_record(metrics, &queued, NULL, NULL, census.queued);
    metrics_record(metrics, &memory, "server", NULL,
                   (double)processes_status(getpid()).usage.resident_bytes);
    metrics_record(metrics, &memory, "kernels", NULL,
                   (double)processes_children_usage().resident_bytes);
    metrics_render(metrics, out);
}
