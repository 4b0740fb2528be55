/* Tests where the batcher splits text into batches, and when it sends them. */
#include "kernels/runtime/batcher.h"
#include "support/tests/testing.h"

/* A sink that appends each batch to a buffer, as 1[text] for stdout or 2[text] for stderr. */
static void record(void *arg, enum stream stream, struct span text)
{
    buffer_printf(arg, "%d[%.*s]", stream + 1, (int)text.size, text.data);
}

struct fixture {
    struct batcher batcher;
    struct buffer sent;
};

static int fixture_set_up(void **state)
{
    struct fixture *fixture = NEW(struct fixture);
    *state = fixture;
    fixture->batcher = (struct batcher){.sink = record, .arg = &fixture->sent};
    batcher_open(&fixture->batcher);
    return 0;
}

static int fixture_tear_down(void **state)
{
    AUTO(freep) struct fixture *fixture = *state;
    batcher_free(&fixture->batcher);
    buffer_free(&fixture->sent);
    return 0;
}

static void add(struct fixture *fixture, enum stream stream, const char *text)
{
    batcher_add(&fixture->batcher, stream, span_of(text));
}

static void test_an_incomplete_line_waits_for_a_second_tick(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, STREAM_STDOUT, "a\nb\nc");
    assert_span(buffer_span(&fixture->sent), "");
    assert_true(batcher_tick(&fixture->batcher));
    assert_span(buffer_span(&fixture->sent), "1[a\nb\n]");

    add(fixture, STREAM_STDOUT, "\nd");
    assert_true(batcher_tick(&fixture->batcher));
    assert_false(batcher_tick(&fixture->batcher));
    assert_span(buffer_span(&fixture->sent), "1[a\nb\n]1[c\n]1[d]");
}

static void test_half_a_character_waits_until_the_close(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, STREAM_STDOUT, "a\xc3");
    batcher_send(&fixture->batcher);
    assert_false(batcher_tick(&fixture->batcher));
    add(fixture, STREAM_STDOUT, "\xa9\xe2");
    batcher_close(&fixture->batcher);
    assert_span(buffer_span(&fixture->sent), "1[a]1[\xc3\xa9\xe2]");
}

static void test_lines_keep_their_order_across_streams(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, STREAM_STDOUT, "a\nb");
    add(fixture, STREAM_STDERR, "x\n");
    add(fixture, STREAM_STDOUT, "c\n");
    batcher_close(&fixture->batcher);
    assert_span(buffer_span(&fixture->sent), "1[a\n]2[x\n]1[bc\n]");
}

static void test_text_between_cells_is_held_up_to_a_limit(void **state)
{
    struct fixture *fixture = *state;
    batcher_close(&fixture->batcher);
    AUTO(freep) char *flood = text_format("%*s", BATCH_MAX_HELD + 7, "");
    add(fixture, STREAM_STDOUT, flood);
    assert_false(batcher_tick(&fixture->batcher));
    assert_int_equal(fixture->sent.size, 0);

    batcher_open(&fixture->batcher);
    assert_string_equal(buffer_text(&fixture->sent) + strlen("1[") + BATCH_MAX_HELD,
                        "]2[cellrun: dropped 7 bytes of output between cells; 1 MiB is kept\n]");
}

/* A sink that checks that each batch ends a line and is of bounded size, and appends it. */
static void collect_whole_lines(void *arg, enum stream stream, struct span text)
{
    assert_int_equal(text.data[text.size - 1], '\n');
    assert_true(text.size < 3 * (size_t)BATCH_SIZE);
    buffer_add(arg, text.data, text.size);
}

static void test_a_flood_is_cut_at_line_ends_and_loses_nothing(void **state)
{
    struct fixture *fixture = *state;
    fixture->batcher.sink = collect_whole_lines;
    uint64_t seed = 1;
    AUTO(buffer_free) struct buffer text = {0};
    while (text.size < 20 * (size_t)BATCH_SIZE)
        buffer_printf(&text, "%*s\n", (int)random_below(&seed, 5000), "\u00e9");

    for (size_t done = 0, size; done < text.size; done += size) {
        size_t max_size = random_below(&seed, 2) ? 50 : 4 * (size_t)BATCH_SIZE;
        size = 1 + random_below(&seed, max_size < text.size - done ? max_size : text.size - done);
        batcher_add(&fixture->batcher, STREAM_STDOUT, (struct span){text.data + done, size});
    }
    assert_true(fixture->sent.size > text.size - 2 * (size_t)BATCH_SIZE);
    batcher_close(&fixture->batcher);
    assert_true(span_equals(buffer_span(&fixture->sent), buffer_span(&text)));
}

#define batcher_test(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        batcher_test(test_an_incomplete_line_waits_for_a_second_tick),
        batcher_test(test_half_a_character_waits_until_the_close),
        batcher_test(test_lines_keep_their_order_across_streams),
        batcher_test(test_text_between_cells_is_held_up_to_a_limit),
        batcher_test(test_a_flood_is_cut_at_line_ends_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
