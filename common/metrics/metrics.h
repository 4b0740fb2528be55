/*
 * Collects counters, gauges and histograms, and renders them in Prometheus's text format for a
 * /metrics endpoint. There is no registration: a series appears when its first value is recorded.
 * These functions are not thread-safe.
 */
#pragma once

#include "support/buffer.h"

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM, /* observes durations in seconds, with fixed buckets from 1 ms to 5 minutes */
};

/* Describes a metric. Define it as a static constant, since a metric is identified by address. */
struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
    const char *labels[2]; /* the names of up to two labels; unused entries are NULL */
};

/* The recorded values: one series for each combination of a metric and its label values. */
struct metrics;

/* Returns an empty collection, which the caller frees with metrics_free. */
struct metrics *metrics_new(void);
void metrics_free(struct metrics *metrics);

/*
 * Adds `value` to a counter, sets a gauge to `value`, or counts `value` in a histogram. The two
 * label arguments are the values for metric->labels, and are copied. Pass NULL for an unused label.
 */
void metrics_record(struct metrics *metrics, const struct metric *metric, const char *first_label,
                    const char *second_label, double value);

/* Appends every series to `out`, in Prometheus's text format. */
void metrics_render(const struct metrics *metrics, struct buffer *out);
