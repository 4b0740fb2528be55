#include "server/contexts/telemetry.h"

#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

enum {
    MAX_EXTRA_FIELDS = 3,
};

static const struct metric cells_total = {
    .name = "cellrun_cells_total",
    .type = METRIC_COUNTER,
    .help = "Cells that have ended.",
    .labels = {"language", "outcome"},
};
static const struct metric cell_duration = {
    .name = "cellrun_cell_duration_seconds",
    .type = METRIC_HISTOGRAM,
    .help = "From a cell's start to its end.",
    .labels = {"language"},
};
static const struct metric cell_wait = {
    .name = "cellrun_cell_wait_seconds",
    .type = METRIC_HISTOGRAM,
    .help = "From a cell's arrival to its start.",
    .labels = {"language"},
};
static const struct metric start_duration = {
    .name = "cellrun_context_start_seconds",
    .type = METRIC_HISTOGRAM,
    .help = "Until a context's new kernel can run code.",
    .labels = {"language"},
};
static const struct metric start_failures = {
    .name = "cellrun_context_start_failures_total",
    .type = METRIC_COUNTER,
    .help = "Kernels that did not start.",
    .labels = {"language"},
};
static const struct metric restarts_total = {
    .name = "cellrun_context_restarts_total",
    .type = METRIC_COUNTER,
    .help = "Kernels that contexts have lost.",
    .labels = {"language", "cause"},
};

/* Logs an event with the context's id and language, then `extra`. Zero the unused fields. */
static void log_for_context(const struct context *context, const char *event,
                            const struct log_field extra[MAX_EXTRA_FIELDS])
{
    if (context_settings(context)->metrics == NULL)
        return;
    const struct log_field fields[] = {
        {.name = "context", .text = context_id(context)},
        {.name = "language", .text = context_language(context)->name},
        extra[0],
        extra[1],
        extra[2],
        {0},
    };
    log_event(event, fields);
}

/* Records a value in a metric whose first label is the context's language. */
static void record(const struct context *context, const struct metric *metric,
                   const char *second_label, double value)
{
    struct metrics *metrics = context_settings(context)->metrics;
    if (metrics != NULL)
        metrics_record(metrics, metric, context_language(context)->name, second_label, value);
}

/* Records the time since `start_us` in a histogram, and returns it in milliseconds for the log. */
static int64_t record_time_since(const struct context *context, const struct metric *metric,
                                 int64_t start_us)
{
    int64_t elapsed_us = system_monotonic_us() - start_us;
    record(context, metric, NULL, (double)elapsed_us / 1e6);
    return (elapsed_us + 500) / 1000;
}

void telemetry_context_event(const struct context *context, const char *event,
                             const char *request_id, const char *cause)
{
    const struct log_field fields[MAX_EXTRA_FIELDS] = {
        {.name = "request", .text = request_id},
        {.name = "cause", .text = cause},
    };
    log_for_context(context, event, fields);
}

void telemetry_kernel_ready(const struct context *context, int64_t requested_at_us)
{
    int64_t duration_ms = record_time_since(context, &start_duration, requested_at_us);
    const struct log_field fields[MAX_EXTRA_FIELDS] = {
        {.name = "duration_ms", .number = duration_ms},
    };
    log_for_context(context, "kernel_ready", fields);
}

void telemetry_kernel_failed(const struct context *context, const char *detail)
{
    record(context, &start_failures, NULL, 1);
    const struct log_field fields[MAX_EXTRA_FIELDS] = {{.name = "detail", .text = detail}};
    log_for_context(context, "kernel_failed", fields);
}

void telemetry_kernel_lost(const struct context *context, const char *cause, const char *detail)
{
    record(context, &restarts_total, cause, 1);
    const struct log_field fields[MAX_EXTRA_FIELDS] = {
        {.name = "cause", .text = cause},
        {.name = "detail", .text = detail},
    };
    log_for_context(context, "kernel_lost", fields);
}

struct code_summary telemetry_summarize_code(struct span code)
{
    struct code_summary summary = {.size = code.size};
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const unsigned char *)code.data, code.size);
    sodium_bin2hex(summary.hash, sizeof summary.hash, hash, CODE_HASH_DIGITS / 2);
    return summary;
}

struct cell_telemetry telemetry_cell_queued(const struct context *context, const char *request_id,
                                            struct code_summary code)
{
    const struct log_field fields[MAX_EXTRA_FIELDS] = {
        {.name = "request", .text = request_id},
        {.name = "code_bytes", .number = (int64_t)code.size},
        {.name = "code_sha256", .text = code.hash},
    };
    log_for_context(context, "cell_queued", fields);
    return (struct cell_telemetry){
        .request_id = text_copy(request_id),
        .queued_at_us = system_monotonic_us(),
    };
}

void telemetry_cell_started(const struct context *context, struct cell_telemetry *cell)
{
    int64_t waited_ms = record_time_since(context, &cell_wait, cell->queued_at_us);
    cell->started_at_us = system_monotonic_us();
    const struct log_field fields[MAX_EXTRA_FIELDS] = {
        {.name = "request", .text = cell->request_id},
        {.name = "waited_ms", .number = waited_ms},
    };
    log_for_context(context, "cell_started", fields);
}

void telemetry_cell_ended(const struct context *context, struct cell_telemetry *cell,
                          const char *outcome)
{
    int64_t duration_ms = 0;
    if (cell->started_at_us != 0)
        duration_ms = record_time_since(context, &cell_duration, cell->started_at_us);
    record(context, &cells_total, outcome, 1);

    const struct log_field fields[MAX_EXTRA_FIELDS] = {
        {.name = "request", .text = cell->request_id},
        {.name = "outcome", .text = outcome},
        {.name = "duration_ms", .number = duration_ms},
    };
    log_for_context(context, "cell_ended", fields);
    free(cell->request_id);
}
