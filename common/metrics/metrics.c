#include "common/metrics/metrics.h"

#include "support/memory.h"

#include <sys/queue.h>

static const double bounds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                0.5,   1,      2.5,   5,    10,    30,   60,  300};

struct series {
    const struct metric *metric;
    char *labels; /* as they stand between the braces */
    double value;
    unsigned long count;
    unsigned long buckets[COUNT_OF(bounds)];
    TAILQ_ENTRY(series) link;
};

/* The series of one metric are neighbours, as the format asks. */
struct metrics {
    TAILQ_HEAD(, series) all;
};

struct metrics *metrics_new(void)
{
    struct metrics *metrics = NEW(struct metrics);
    TAILQ_INIT(&metrics->all);
    return metrics;
}

void metrics_free(struct metrics *metrics)
{
    for (struct series *series = TAILQ_FIRST(&metrics->all), *next; series != NULL; series = next) {
        next = TAILQ_NEXT(series, link);
        free(series->labels);
        free(series);
    }
    free(metrics);
}

static void add_label(struct buffer *labels, const char *name, const char *value)
{
    if (name == NULL)
        return;
    buffer_printf(labels, "%s%s=\"", labels->size > 0 ? "," : "", name);
    for (; *value != '\0'; value++) {
        buffer_add_text(labels, strchr("\"\\\n", *value) != NULL ? "\\" : "");
        buffer_add(labels, *value == '\n' ? "n" : value, 1);
    }
    buffer_add_text(labels, "\"");
}

static struct series *find_series(struct metrics *metrics, const struct metric *metric,
                                  const char *labels)
{
    struct series *sibling = NULL;
    struct series *series;
    TAILQ_FOREACH(series, &metrics->all, link) {
        if (series->metric == metric && strcmp(series->labels, labels) == 0)
            return series;
        sibling = series->metric == metric ? series : sibling;
    }
    series = NEW(struct series);
    *series = (struct series){.metric = metric, .labels = text_copy(labels)};
    if (sibling != NULL)
        TAILQ_INSERT_AFTER(&metrics->all, sibling, series, link);
    else
        TAILQ_INSERT_TAIL(&metrics->all, series, link);
    return series;
}

void metrics_record(struct metrics *metrics, const struct metric *metric, const char *first_label,
                    const char *second_label, double value)
{
    AUTO(buffer_free) struct buffer labels = {0};
    add_label(&labels, metric->labels[0], first_label);
    add_label(&labels, metric->labels[1], second_label);
    struct series *series = find_series(metrics, metric, buffer_text(&labels));

    series->value = metric->type == METRIC_GAUGE ? value : series->value + value;
    series->count++;
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        series->buckets[i] += value <= bounds[i];
}

static void render_sample(const struct series *series, const char *suffix, double value,
                          struct buffer *out)
{
    buffer_printf(out, series->labels[0] != '\0' ? "%s%s{%s} %.15g\n" : "%s%s%s %.15g\n",
                  series->metric->name, suffix, series->labels, value);
}

static void render_histogram(const struct series *series, struct buffer *out)
{
    AUTO(freep)
    char *start = text_format("%s_bucket{%s%sle=", series->metric->name, series->labels,
                              series->labels[0] != '\0' ? "," : "");
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        buffer_printf(out, "%s\"%g\"} %lu\n", start, bounds[i], series->buckets[i]);
    buffer_printf(out, "%s\"+Inf\"} %lu\n", start, series->count);
    render_sample(series, "_sum", series->value, out);
    render_sample(series, "_count", (double)series->count, out);
}

void metrics_render(const struct metrics *metrics, struct buffer *out)
{
    static const char *const type_names[] = {"counter", "gauge", "histogram"};

    const char *introduced = NULL;
    const struct series *series;
    TAILQ_FOREACH(series, &metrics->all, link) {
        const struct metric *metric = series->metric;
        if (metric->name != introduced) {
            introduced = metric->name;
            buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
                          metric->name, type_names[metric->type]);
        }
        if (metric->type == METRIC_HISTOGRAM)
            render_histogram(series, out);
        else
            render_sample(series, "", series->value, out);
    }
}
