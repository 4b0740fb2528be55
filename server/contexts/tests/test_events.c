/* Tests how the content of a kernel's message becomes a line of JSON for the client. */
#include "server/contexts/events.h"
#include "support/tests/testing.h"

static void test_text_loses_one_pair_of_matching_quotes(void **state)
{
    static const char *const pairs[][2] = {
        {"'hi'", "hi"},       {"\\\"it's\\\"", "it's"},
        {"''a''", "'a'"},     {"'a\\\\n'", "a\\\\n"},
        {"'a\\\"", "'a\\\""}, {"'", "'"},
        {"''", ""},           {"\\u0027hi\\u0027", "hi"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO(freep) char *content = text_format("{\"data\":{\"text/plain\":\"%s\"}}", pairs[i][0]);
        AUTO(freep) char *expected = text_format("\"text\":\"%s\",", pairs[i][1]);
        AUTO(buffer_free) struct buffer out = {0};
        events_add_result(&out, span_of(content), true);
        assert_contains(buffer_text(&out), expected);
    }
}

static void test_unknown_mime_types_go_under_extra_and_nulls_are_dropped(void **state)
{
    AUTO(buffer_free) struct buffer out = {0};
    events_add_result(&out,
                      span_of("{\"data\": {\"a/b\": [NaN], \"image\\/png\": \"AA==\", "
                              "\"text/html\": null, \"c/d\": 18446744073709551616}}"),
                      false);
    assert_span(buffer_span(&out), "{\"type\":\"result\",\"is_main_result\":false,\"png\":\"AA==\","
                                   "\"extra\":{\"a/b\":[null],\"c/d\":18446744073709551616}}\n");
}

static void test_a_traceback_is_one_string_without_terminal_codes(void **state)
{
    AUTO(buffer_free) struct buffer out = {0};
    events_add_kernel_error(
        &out,
        span_of("{\"ename\":\"E\",\"evalue\":7,\"traceback\":["
                "\"\\u001b[38;5;28;01mred\\u001b[0m\\u001b(B\",\"\","
                "\"\\u001b]8;;file:x\\u001b\\\\link\\u001b]8;;\\u0007\\u001b\"]}"),
        false);
    assert_span(buffer_span(&out), "{\"type\":\"error\",\"name\":\"E\",\"value\":\"7\","
                                   "\"traceback\":\"red\\n\\nlink\"}\n");
}

static void test_an_error_without_fields_still_has_every_key(void **state)
{
    AUTO(buffer_free) struct buffer out = {0};
    events_add_kernel_error(&out, span_of("{\"evalue\":null}"), true);
    assert_span(buffer_span(&out),
                "{\"type\":\"error\",\"name\":\"Error\",\"value\":\"\",\"traceback\":\"\"}\n");
}

static void test_an_empty_value_can_be_taken_from_the_traceback(void **state)
{
    struct span content =
        span_of("{\"evalue\":\"\",\"traceback\":[\"| code\",\"why\",\"\\tat f\",\"\"]}");
    AUTO(buffer_free) struct buffer out = {0};
    events_add_kernel_error(&out, content, true);
    assert_contains(buffer_text(&out), "\"value\":\"why\"");
    events_add_kernel_error(&out, content, false);
    assert_contains(buffer_text(&out), "\"value\":\"\"");
}

static void test_a_traceback_line_that_repeats_the_name_is_not_the_value(void **state)
{
    AUTO(buffer_free) struct buffer out = {0};
    events_add_kernel_error(&out, span_of("{\"ename\":\"E\",\"traceback\":[\"E: \"]}"), true);
    assert_contains(buffer_text(&out), "\"value\":\"\"");
}

static void test_a_stream_message_without_text_is_no_event(void **state)
{
    AUTO(buffer_free) struct buffer out = {0};
    events_add_stream(&out, span_of("{\"name\":\"stdout\",\"text\":\"\"}"), 1);
    events_add_stream(&out, span_of("{\"name\":\"stdout\"}"), 2);
    events_add_stream(&out, span_of("{\"name\":\"stderr\",\"text\":\"\xc2\x85\"}"), 3);
    assert_span(buffer_span(&out), "{\"type\":\"stderr\",\"timestamp\":3,\"text\":\"\\u0085\"}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_loses_one_pair_of_matching_quotes),
        cmocka_unit_test(test_unknown_mime_types_go_under_extra_and_nulls_are_dropped),
        cmocka_unit_test(test_a_traceback_is_one_string_without_terminal_codes),
        cmocka_unit_test(test_an_error_without_fields_still_has_every_key),
        cmocka_unit_test(test_an_empty_value_can_be_taken_from_the_traceback),
        cmocka_unit_test(test_a_traceback_line_that_repeats_the_name_is_not_the_value),
        cmocka_unit_test(test_a_stream_message_without_text_is_no_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
