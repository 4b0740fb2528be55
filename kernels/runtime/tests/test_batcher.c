#include "kernels/runtime/batcher.h"
#include "support/tests/testing.h"

/* Records each batch as 1[text] or 2[text]. */
static void record(void *arg, enum stream stream, struct span text)
{
    buffer_printf(arg, "%d[%.*s]", stream + 1, (int)text.size, text.data);
}

struct rig {
    struct batcher batcher;
    struct buffer sent;
};

static int rig_make(void **state)
{
    struct rig *rig = *state = NEW(struct rig);
    rig->batcher = (struct batcher){.sink = record, .arg = &rig->sent};
    batcher_open(&rig->batcher);
    return 0;
}

static int rig_free(void **state)
{
    AUTO(freep) struct rig *rig = *state;
    batcher_free(&rig->batcher);
    buffer_free(&rig->sent);
    return 0;
}

static void add(struct rig *rig, enum stream stream, const char *text)
{
    batcher_add(&rig->batcher, stream, span_of(text));
}

static void test_an_unfinished_line_waits_one_tick_more(void **state)
{
    struct rig *rig = *state;
    add(rig, STREAM_STDOUT, "a\nb\nc");
    assert_span(buffer_span(&rig->sent), "");
    assert_true(batcher_tick(&rig->batcher));
    assert_span(buffer_span(&rig->sent), "1[a\nb\n]");

    add(rig, STREAM_STDOUT, "\nd");
    assert_true(batcher_tick(&rig->batcher));
    assert_false(batcher_tick(&rig->batcher));
    assert_span(buffer_span(&rig->sent), "1[a\nb\n]1[c\n]1[d]");
}

static void test_half_a_character_waits_until_the_close(void **state)
{
    struct rig *rig = *state;
    add(rig, STREAM_STDOUT, "a\xc3");
    batcher_send(&rig->batcher);
    assert_false(batcher_tick(&rig->batcher));
    add(rig, STREAM_STDOUT, "\xa9\xe2");
    batcher_close(&rig->batcher);
    assert_span(buffer_span(&rig->sent), "1[a]1[\xc3\xa9\xe2]");
}

static void test_lines_keep_their_order_across_streams(void **state)
{
    struct rig *rig = *state;
    add(rig, STREAM_STDOUT, "a\nb");
    add(rig, STREAM_STDERR, "x\n");
    add(rig, STREAM_STDOUT, "c\n");
    batcher_close(&rig->batcher);
    assert_span(buffer_span(&rig->sent), "1[a\n]2[x\n]1[bc\n]");
}

static void test_text_between_cells_is_held_up_to_a_limit(void **state)
{
    struct rig *rig = *state;
    batcher_close(&rig->batcher);
    AUTO(freep) char *flood = text_format("%*s", BATCH_MAX_HELD + 7, "");
    add(rig, STREAM_STDOUT, flood);
    assert_false(batcher_tick(&rig->batcher));
    assert_int_equal(rig->sent.size, 0);

    batcher_open(&rig->batcher);
    assert_string_equal(buffer_text(&rig->sent) + strlen("1[") + BATCH_MAX_HELD,
                        "]2[cellrun: dropped 7 bytes of output between cells; 1 MiB is kept\n]");
}

static void collect_whole_lines(void *arg, enum stream stream, struct span text)
{
    assert_int_equal(text.data[text.size - 1], '\n');
    assert_true(text.size < 3 * (size_t)BATCH_SIZE);
    buffer_add(arg, text.data, text.size);
}

static void test_a_flood_is_cut_at_line_ends_and_loses_nothing(void **state)
{
    struct rig *rig = *state;
    rig->batcher.sink = collect_whole_lines;
    uint64_t seed = 1;
    AUTO(buffer_free) struct buffer text = {0};
    while (text.size < 20 * (size_t)BATCH_SIZE)
        buffer_printf(&text, "%*s\n", (int)random_below(&seed, 5000), "\u00e9");

    for (size_t done = 0, size; done < text.size; done += size) {
        size_t most = random_below(&seed, 2) ? 50 : 4 * (size_t)BATCH_SIZE;
        size = 1 + random_below(&seed, most < text.size - done ? most : text.size - done);
        batcher_add(&rig->batcher, STREAM_STDOUT, (struct span){text.data + done, size});
    }
    assert_true(rig->sent.size > text.size - 2 * (size_t)BATCH_SIZE);
    batcher_close(&rig->batcher);
    assert_true(span_equals(buffer_span(&rig->sent), buffer_span(&text)));
}

#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_make, rig_free)

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_an_unfinished_line_waits_one_tick_more),
        rig_test(test_half_a_character_waits_until_the_close),
        rig_test(test_lines_keep_their_order_across_streams),
        rig_test(test_text_between_cells_is_held_up_to_a_limit),
        rig_test(test_a_flood_is_cut_at_line_ends_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
