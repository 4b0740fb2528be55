#include "server/contexts/telemetry.h"

#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

static const struct metric cells = {
    "cellrun_cells_total", METRIC_COUNTER, "Cells that have ended.", {"language", "outcome"}};
static const struct metric cell_time = {"cellrun_cell_duration_seconds",
                                        METRIC_HISTOGRAM,
                                        "From a cell's start to its end.",
                                        {"language"}};
static const struct metric queue_time = {"cellrun_cell_wait_seconds",
                                         METRIC_HISTOGRAM,
                                         "From a cell's arrival to its start.",
                                         {"language"}};
static const struct metric start_time = {"cellrun_context_start_seconds",
                                         METRIC_HISTOGRAM,
                                         "Until a context's new kernel can run code.",
                                         {"language"}};
static const struct metric failed_starts = {"cellrun_context_start_failures_total",
                                            METRIC_COUNTER,
                                            "Kernels that did not start.",
                                            {"language"}};
static const struct metric restarts = {"cellrun_context_restarts_total",
                                       METRIC_COUNTER,
                                       "Kernels that contexts have lost.",
                                       {"language", "cause"}};

/* At most three further fields. */
static void tell(const struct context *context, const char *event, const struct log_field more[3])
{
    if (context_settings(context)->metrics != NULL)
        log_event(event, (struct log_field[]){{"context", context_id(context), 0},
                                              {"language", context_language(context)->name, 0},
                                              more[0],
                                              more[1],
                                              more[2],
                                              {0}});
}

static void record(const struct context *context, const struct metric *metric, const char *label,
                   double value)
{
    struct metrics *metrics = context_settings(context)->metrics;
    if (metrics != NULL)
        metrics_record(metrics, metric, context_language(context)->name, label, value);
}

/* Returns it in milliseconds. */
static int64_t record_time_since(const struct context *context, const struct metric *metric,
                                 int64_t then_us)
{
    int64_t taken_us = system_monotonic_us() - then_us;
    record(context, metric, NULL, (double)taken_us / 1e6);
    return (taken_us + 500) / 1000;
}

void journal_context(const struct context *context, const char *event, const char *request_id,
                     const char *cause)
{
    tell(context, event, (struct log_field[3]){{"request", request_id, 0}, {"cause", cause, 0}});
}

void journal_kernel_ready(const struct context *context, int64_t asked_at_us)
{
    int64_t taken_ms = record_time_since(context, &start_time, asked_at_us);
    tell(context, "kernel_ready", (struct log_field[3]){{"duration_ms", NULL, taken_ms}});
}

void journal_kernel_failed(const struct context *context, const char *why)
{
    record(context, &failed_starts, NULL, 1);
    tell(context, "kernel_failed", (struct log_field[3]){{"detail", why, 0}});
}

void journal_kernel_lost(const struct context *context, const char *cause, const char *why)
{
    record(context, &restarts, cause, 1);
    tell(context, "kernel_lost", (struct log_field[3]){{"cause", cause, 0}, {"detail", why, 0}});
}

struct cell_record journal_cell_queued(const struct context *context, const char *request_id,
                                       struct span code)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    char hex[16 + 1];
    crypto_hash_sha256(hash, (const unsigned char *)code.data, code.size);
    sodium_bin2hex(hex, sizeof hex, hash, sizeof hex / 2);
    tell(context, "cell_queued",
         (struct log_field[3]){{"request", request_id, 0},
                               {"code_bytes", NULL, (int64_t)code.size},
                               {"code_sha256", hex, 0}});
    return (struct cell_record){text_copy(request_id), system_monotonic_us(), 0};
}

void journal_cell_started(const struct context *context, struct cell_record *cell)
{
    int64_t waited_ms = record_time_since(context, &queue_time, cell->queued_at_us);
    cell->started_at_us = system_monotonic_us();
    tell(context, "cell_started",
         (struct log_field[3]){{"request", cell->request_id, 0}, {"waited_ms", NULL, waited_ms}});
}

void journal_cell_ended(const struct context *context, struct cell_record *cell,
                        const char *outcome)
{
    int64_t taken_ms =
        cell->started_at_us != 0 ? record_time_since(context, &cell_time, cell->started_at_us) : 0;
    record(context, &cells, outcome, 1);
    tell(context, "cell_ended",
         (struct log_field[3]){{"request", cell->request_id, 0},
                               {"outcome", outcome, 0},
                               {"duration_ms", NULL, taken_ms}});
    free(cell->request_id);
}
