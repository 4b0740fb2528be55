#include "common/http/spool.h"
#include "support/tests/testing.h"

static void test_bytes_leave_in_the_order_that_they_came(void **state)
{
    struct spool spool = SPOOL_EMPTY;
    struct evbuffer *out = evbuffer_new();
    AUTO(buffer_free) struct buffer all = {0};
    struct error err;
    uint64_t seed = 1;
    for (int round = 0; round < 500 || !spool_is_empty(&spool); round++) {
        size_t before = all.size;
        buffer_add_text(&all, round < 500 ? "." : "");
        add_random_bytes(&seed, &all, round < 500 ? 300 : 0);
        assert_true(spool_add(&spool, (struct span){all.data + before, all.size - before}, &err));
        assert_true(spool_take(&spool, out, 1 + random_below(&seed, 300), &err));
    }
    assert_int_equal(spool.fd, -1);
    assert_int_equal(evbuffer_get_length(out), all.size);
    assert_memory_equal(evbuffer_pullup(out, -1), all.data, all.size);
    evbuffer_free(out);
}

static void test_disk_space_is_given_back_as_bytes_are_taken(void **state)
{
    static const char block[1024 * 1024];
    AUTO(spool_clear) struct spool spool = SPOOL_EMPTY;
    struct evbuffer *out = evbuffer_new();
    struct error err;
    for (int i = 0; i < 8; i++)
        assert_true(spool_add(&spool, (struct span){block, sizeof block}, &err));
    assert_true(spool_take(&spool, out, 7 * sizeof block, &err));
    struct stat info;
    assert_int_equal(fstat(spool.fd, &info), 0);
    assert_in_range(info.st_blocks * 512, 0, 2 * sizeof block);
    evbuffer_free(out);
}

static void test_a_spool_without_a_place_says_so(void **state)
{
    setenv("TMPDIR", "/dev/null", 1);
    struct spool spool = SPOOL_EMPTY;
    struct error err;
    assert_false(spool_add(&spool, span_of("x"), &err));
    assert_contains(err.text, "/dev/null: Not a directory");
    assert_true(spool_is_empty(&spool));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bytes_leave_in_the_order_that_they_came),
        cmocka_unit_test(test_disk_space_is_given_back_as_bytes_are_taken),
        cmocka_unit_test(test_a_spool_without_a_place_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
