#include "common/metrics/metrics.h"
#include "support/tests/testing.h"

static const struct metric counter = {
    .name = "a_total", .type = METRIC_COUNTER, .help = "A.", .labels = {"x", "y"}};
static const struct metric gauge = {.name = "b", .type = METRIC_GAUGE, .help = "B."};
static const struct metric histogram = {
    .name = "c_seconds", .type = METRIC_HISTOGRAM, .help = "C.", .labels = {"x"}};

static char *render_and_free(struct metrics *metrics)
{
    struct buffer text = {0};
    metrics_render(metrics, &text);
    metrics_free(metrics);
    return buffer_text(&text);
}

static void test_series_are_grouped_by_metric_and_labels_are_escaped(void **state)
{
    struct metrics *metrics = metrics_new();
    metrics_record(metrics, &counter, "1", "2", 1);
    metrics_record(metrics, &gauge, NULL, NULL, 7);
    metrics_record(metrics, &counter, "\"\\\n", "", 1);
    metrics_record(metrics, &counter, "1", "2", 1);
    metrics_record(metrics, &gauge, NULL, NULL, 5000000000);
    AUTO(freep) char *text = render_and_free(metrics);
    assert_string_equal(text, "# HELP a_total A.\n# TYPE a_total counter\n"
                              "a_total{x=\"1\",y=\"2\"} 2\n"
                              "a_total{x=\"\\\"\\\\\\n\",y=\"\"} 1\n"
                              "# HELP b B.\n# TYPE b gauge\nb 5000000000\n");
}

static void test_a_bucket_counts_every_value_up_to_its_bound(void **state)
{
    struct metrics *metrics = metrics_new();
    metrics_record(metrics, &histogram, "v", NULL, 0.5);
    metrics_record(metrics, &histogram, "v", NULL, 1000);
    AUTO(freep) char *text = render_and_free(metrics);
    assert_contains(text, "le=\"0.25\"} 0\nc_seconds_bucket{x=\"v\",le=\"0.5\"} 1\n");
    assert_contains(text,
                    "le=\"+Inf\"} 2\nc_seconds_sum{x=\"v\"} 1000.5\nc_seconds_count{x=\"v\"} 2\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_series_are_grouped_by_metric_and_labels_are_escaped),
        cmocka_unit_test(test_a_bucket_counts_every_value_up_to_its_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
