/* Counters and histograms, and Prometheus's text format. */
#pragma once

#include "support/buffer.h"

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM, /* of seconds */
};

/* Static; its address is its identity. */
struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
    const char *labels[2]; /* their names; unused ones are NULL */
};

struct metrics;

struct metrics *metrics_new(void);
void metrics_free(struct metrics *metrics);

/* Adds to a counter, sets a gauge, or puts an observation in a histogram. Copies the labels. */
void metrics_record(struct metrics *metrics, const struct metric *metric, const char *first_label,
                    const char *second_label, double value);

void metrics_render(const struct metrics *metrics, struct buffer *out);
