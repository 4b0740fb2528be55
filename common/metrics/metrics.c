#include "common/metrics/metrics.h"

#include "support/memory.h"

#include <sys/queue.h>

/* The upper bounds of every histogram's buckets, in seconds. */
static const double bucket_bounds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                       0.5,   1,      2.5,   5,    10,    30,   60,  300};

/* The values of one metric for one combination of label values. */
struct series {
    const struct metric *metric;
    char *labels;        /* as rendered between the braces, such as x="1",y="2" */
    double value;        /* for a histogram, the sum of the observations */
    unsigned long count; /* the number of observations */
    unsigned long buckets[COUNT_OF(bucket_bounds)]; /* the observations at or below each bound */
    TAILQ_ENTRY(series) link;
};

struct metrics {
    TAILQ_HEAD(, series) all; /* the series of a metric are adjacent, as the text format requires */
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

/* Appends name="value", with the escapes that the text format requires, unless `name` is NULL. */
static void add_label(struct buffer *labels, const char *name, const char *value)
{
    if (name == NULL)
        return;
    buffer_printf(labels, "%s%s=\"", labels->size > 0 ? "," : "", name);
    for (; *value != '\0'; value++) {
        if (*value == '"' || *value == '\\' || *value == '\n')
            buffer_add_text(labels, "\\");
        buffer_add(labels, *value == '\n' ? "n" : value, 1);
    }
    buffer_add_text(labels, "\"");
}

static struct series *find_or_add_series(struct metrics *metrics, const struct metric *metric,
                                         const char *labels)
{
    struct series *last_of_metric = NULL;
    struct series *series;
    TAILQ_FOREACH(series, &metrics->all, link) {
        if (series->metric != metric)
            continue;
        if (strcmp(series->labels, labels) == 0)
            return series;
        last_of_metric = series;
    }
    series = NEW(struct series);
    *series = (struct series){.metric = metric, .labels = text_copy(labels)};
    if (last_of_metric != NULL)
        TAILQ_INSERT_AFTER(&metrics->all, last_of_metric, series, link);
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
    struct series *series = find_or_add_series(metrics, metric, buffer_text(&labels));

    if (metric->type == METRIC_GAUGE)
        series->value = value;
    else
        series->value += value;
    series->count++;
    for (size_t i = 0; i < COUNT_OF(bucket_bounds); i++)
        if (value <= bucket_bounds[i])
            series->buckets[i]++;
}

static void render_sample(const struct series *series, const char *suffix, double value,
                          struct buffer *out)
{
    buffer_printf(out, "%s%s", series->metric->name, suffix);
    if (series->labels[0] != '\0')
        buffer_printf(out, "{%s}", series->labels);
    buffer_printf(out, " %.15g\n", value);
}

static void render_histogram(const struct series *series, struct buffer *out)
{
    AUTO(freep)
    char *start = text_format("%s_bucket{%s%sle=", series->metric->name, series->labels,
                              series->labels[0] != '\0' ? "," : "");
    for (size_t i = 0; i < COUNT_OF(bucket_bounds); i++)
        buffer_printf(out, "%s\"%g\"} %lu\n", start, bucket_bounds[i], series->buckets[i]);
    buffer_printf(out, "%s\"+Inf\"} %lu\n", start, series->count);
    render_sample(series, "_sum", series->value, out);
    render_sample(series, "_count", (double)series->count, out);
}

void metrics_render(const struct metrics *metrics, struct buffer *out)
{
    static const char *const type_names[] = {
        [METRIC_COUNTER] = "counter",
        [METRIC_GAUGE] = "gauge",
        [METRIC_HISTOGRAM] = "histogram",
    };

    const char *previous_name = NULL;
    const struct series *series;
    TAILQ_FOREACH(series, &metrics->all, link) {
        const struct metric *metric = series->metric;
        if (metric->name != previous_name) {
            previous_name = metric->name;
            buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
                          metric->name, type_names[metric->type]);
        }
        if (metric->type == METRIC_HISTOGRAM)
            render_histogram(series, out);
        else
            render_sample(series, "", series->value, out);
    }
}
