#include "common/metrics/metrics.h"
#include "support/tests/testing.h"

static const struct metric counter = {"a_total", METRIC_COUNTER, "A.", {"x", "y"}};
static const struct metric gauge = {"b", METRIC_GAUGE, "B.", {NULL}};
static const struct metric histogram = {"c_seconds", METRIC_HISTOGRAM, "C.", {"x"}};

static char *render_and_free(struct metrics *metrics)
{
    struct buffer text = {0};
    metrics_render(metrics, &text);
    metrics_free(metrics);
    return buffer_text(&text);
}

static void test_a_metrics_series_stay_together_and_labels_stay_text(void **state)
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

static void test_buckets_count_all_that_is_at_most_their_bound(void **state)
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
        cmocka_unit_test(test_a_metrics_series_stay_together_and_labels_stay_text),
        cmocka_unit_test(test_buckets_count_all_that_is_at_most_their_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
