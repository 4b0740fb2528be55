#include "gateway/api/listing.h"
#include "protocol/document.h"
#include "support/tests/testing.h"

static bool read_text(const char *text, struct blueprints *blueprints, struct error *err)
{
    const struct blueprint usual = {.python = "/usual", .limits.memory_mb = 7, .pool = 2};
    json_auto_t *document = NULL;
    return document_parse(span_of(text), &document, err) &&
           blueprints_read(document, "/usr", &usual, blueprints, err);
}

static void test_a_template_has_its_own_settings_and_the_usual_ones(void **state)
{
    AUTO(blueprints_free) struct blueprints blueprints = {0};
    const struct blueprint *found;
    struct error err;
    assert_true(read_text("{\" Base\": {\"Pool\": 0, \"folders\": \" lib/ \", \"files\": null,"
                          "\"allowed_networks\": [\"10.1.2.3/16\", \"0.0.0.0/0\", \"1.2.3.4\"]}}",
                          &blueprints, &err));
    assert_true(blueprints_find(&blueprints, "BASE", &found, &err));
    assert_int_equal(found->pool, 0);
    assert_int_equal(found->limits.memory_mb, 7);
    assert_string_equal(found->folders.items[0], "/usr/lib");
    const struct range ranges[] = {{0x0a010000, 0xffff0000}, {0, 0}, {0x01020304, 0xffffffff}};
    assert_memory_equal(found->allowed, ranges, sizeof ranges);

    assert_true(blueprints_find(&blueprints, "code-interpreter-v1", &found, &err));
    assert_int_equal(found->pool, 2);
    assert_false(blueprints_find(&blueprints, "other", &found, &err));
    assert_contains(err.text, "known: base, code-interpreter-v1");
}

static void test_a_disk_takes_half_of_its_own_templates_memory_unless_given(void **state)
{
    AUTO(blueprints_free) struct blueprints blueprints = {0};
    struct error err;
    assert_true(read_text("{\"a\": {\"memory_mb\": 100}, \"b\": {\"memory_mb\": 0},"
                          "\"c\": {\"disk_mb\": 9}}",
                          &blueprints, &err));
    const int expected_mb[] = {50, 1024, 9, 4};
    assert_int_equal(blueprints.count, COUNT_OF(expected_mb));
    for (size_t i = 0; i < blueprints.count && i < COUNT_OF(expected_mb); i++)
        assert_int_equal(blueprints.items[i].disk_mb, expected_mb[i]);
}

static void test_a_bad_template_is_refused_with_its_cause(void **state)
{
    static const char *const cases[][2] = {
        {"{\"a\": 1}", "\"a\": must be an object"},
        {"{\"a\": {}, \"A\": {}}", "that of another"},
        {"{\"a\": {\"pool\": 1.5}}", "pool: must be a whole number"},
        {"{\"a\": {\"disk_mb\": 0}}", "from 1 to"},
        {"{\"a\": {\"cpus\": \"2\"}}", "cpus: must be"},
        {"{\"a\": {\"envs\": {\"A\": 1}}}", "envs: the value of A"},
        {"{\"a\": {\"files\": \"nowhere\"}}", "cannot use /usr/nowhere"},
        {"{\"a\": {\"python\": \"./nothing\"}}", "is not a program"},
        {"{\"a\": {\"allowed_networks\": \"10.0.0.0/33\"}}", "not an IPv4"},
        {"{\"a\": {\"allowed_networks\": \"10.0.0.0/\"}}", "not an IPv4"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(blueprints_free) struct blueprints blueprints = {0};
        struct error err;
        assert_false(read_text(cases[i][0], &blueprints, &err));
        assert_contains(err.text, cases[i][1]);
    }
}

static void test_a_time_is_read_in_any_zone(void **state)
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
        int64_t read;
        assert_true(listing_parse_time(text, &read));
        assert_int_equal(read, unix_ms);
    }
    int64_t read;
    assert_true(listing_parse_time("1970-01-01T00:00:01.0001Z", &read));
    assert_int_equal(read, 1001);
    assert_false(listing_parse_time("1970-01-01", &read));
    assert_false(listing_parse_time("1970-01-01T00:00:00 UTC", &read));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_template_has_its_own_settings_and_the_usual_ones),
        cmocka_unit_test(test_a_disk_takes_half_of_its_own_templates_memory_unless_given),
        cmocka_unit_test(test_a_bad_template_is_refused_with_its_cause),
        cmocka_unit_test(test_a_time_is_read_in_any_zone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
