/* Tests the rules for a cell's output, with a sink that collects the events in memory. */
#include "server/contexts/cell_output.h"
#include "server/contexts/events.h"
#include "support/tests/testing.h"

#define END_EVENT "{\"type\":\"end_of_execution\"}\n"

struct memory_sink {
    struct event_sink sink;
    struct buffer received;
    bool is_full;
    int end_count;
};

static void write_lines(struct event_sink *sink, struct span lines)
{
    struct memory_sink *memory = CONTAINER_OF(sink, struct memory_sink, sink);
    buffer_add(&memory->received, lines.data, lines.size);
}

static bool is_full(struct event_sink *sink)
{
    return CONTAINER_OF(sink, struct memory_sink, sink)->is_full;
}

static void end_stream(struct event_sink *sink, struct span lines)
{
    struct memory_sink *memory = CONTAINER_OF(sink, struct memory_sink, sink);
    buffer_add(&memory->received, lines.data, lines.size);
    memory->end_count++;
}

static const struct event_sink_ops ops = {
    .write = write_lines, .is_full = is_full, .end = end_stream};

static void memory_sink_free(struct memory_sink *memory)
{
    buffer_free(&memory->received);
}

static void test_errors_after_the_first_become_lines_on_stderr(void **state)
{
    AUTO(memory_sink_free) struct memory_sink memory = {.sink.ops = &ops};
    AUTO(cell_output_free) struct cell_output output = {.sink = &memory.sink};
    cell_output_add_error(&output, "First", "one");
    cell_output_add_kernel_error(&output, span_of("{\"ename\":\"E\",\"evalue\":\"two\"}"), false);
    cell_output_add_error(&output, "Third", "three");
    cell_output_end(&output);

    const char *text = buffer_text(&memory.received);
    assert_contains(text, "{\"type\":\"error\",\"name\":\"First\"");
    assert_contains(text, "\"text\":\"cellrun: E: two\\n\"");
    assert_contains(text, "\"text\":\"cellrun: three\\n\"");
}

static void test_output_past_the_limit_ends_the_sink_once(void **state)
{
    AUTO(memory_sink_free) struct memory_sink memory = {.sink.ops = &ops};
    AUTO(cell_output_free) struct cell_output output = {.sink = &memory.sink, .max_output_mb = 1};
    buffer_printf(&output.pending, "%*s\n", 1024 * 1024 - 1, "");
    assert_true(cell_output_flush(&output));
    buffer_clear(&memory.received);

    events_add_stdout(&output.pending, span_of("dropped"), 1);
    assert_false(cell_output_flush(&output));
    cell_output_end(&output);
    assert_contains(buffer_text(&memory.received), "OutputLimitExceeded");
    assert_null(strstr(buffer_text(&memory.received), "dropped"));
    assert_int_equal(memory.end_count, 1);
}

static void test_a_full_sink_loses_the_output_of_a_kernel_that_cannot_wait(void **state)
{
    AUTO(memory_sink_free) struct memory_sink memory = {.sink.ops = &ops, .is_full = true};
    AUTO(cell_output_free) struct cell_output output = {.sink = &memory.sink};
    events_add_stdout(&output.pending, span_of("dropped"), 1);
    assert_false(cell_output_flush(&output));
    assert_contains(buffer_text(&memory.received), "OutputLost");
    assert_contains(buffer_text(&memory.received), END_EVENT);
    assert_null(strstr(buffer_text(&memory.received), "dropped"));
}

static void test_a_detached_sink_is_not_called(void **state)
{
    AUTO(memory_sink_free) struct memory_sink memory = {.sink.ops = &ops};
    AUTO(cell_output_free) struct cell_output output = {.sink = &memory.sink};
    cell_output_detach(&output);
    events_add_stdout(&output.pending, span_of("dropped"), 1);
    assert_true(cell_output_flush(&output));
    cell_output_end(&output);
    assert_int_equal(memory.received.size, 0);
    assert_int_equal(memory.end_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_errors_after_the_first_become_lines_on_stderr),
        cmocka_unit_test(test_output_past_the_limit_ends_the_sink_once),
        cmocka_unit_test(test_a_full_sink_loses_the_output_of_a_kernel_that_cannot_wait),
        cmocka_unit_test(test_a_detached_sink_is_not_called),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
