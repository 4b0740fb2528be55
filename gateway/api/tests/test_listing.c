#include "gateway/api/listing.h"
#include "support/tests/testing.h"

static void test_a_time_is_parsed_in_any_time_zone(void **state)
{
    uint64_t seed = 3;
    for (int round = 0; round < 2000; round++) {
        int64_t unix_ms = (int64_t)random_below(&seed, 4000000000000);
        int east_minutes = (int)random_below(&seed, 1440) - 720;
        time_t local = unix_ms / 1000 + east_minutes * 60L;
        char clock[32];
        strftime(clock, sizeof clock, "%FT%T", gmtime(&local));
        AUTO(freep)
        char *text = text_format("%s.%03d000%c%02d:%02d", clock, (int)(unix_ms % 1000),
                                 east_minutes < 0 ? '-' : '+', abs(east_minutes) / 60,
                                 abs(east_minutes) % 60);
        int64_t parsed_ms;
        assert_true(listing_parse_time(text, &parsed_ms));
        assert_int_equal(parsed_ms, unix_ms);
    }
    int64_t parsed_ms;
    assert_true(listing_parse_time("1970-01-01T00:00:01.0001Z", &parsed_ms));
    assert_int_equal(parsed_ms, 1001);
    assert_false(listing_parse_time("1970-01-01", &parsed_ms));
    assert_false(listing_parse_time("1970-01-01T00:00:00 UTC", &parsed_ms));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_time_is_parsed_in_any_time_zone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
