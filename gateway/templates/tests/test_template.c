#include "gateway/templates/template.h"
#include "protocol/document.h"
#include "support/tests/testing.h"

/* Reads templates from JSON text, as if it were a file in /usr. */
static bool read_templates(const char *text, struct templates *templates, struct error *err)
{
    const struct sandbox_template defaults = {
        .python = "/usual", .limits.memory_mb = 7, .pool_size = 2};
    json_auto_t *document = NULL;
    if (!document_parse(span_of(text), &document, err))
        return false;
    return templates_read(document, "/usr", &defaults, templates, err);
}

static void test_a_template_overrides_some_defaults_and_inherits_the_rest(void **state)
{
    AUTO(templates_free) struct templates templates = {0};
    const struct sandbox_template *found;
    struct error err;
    assert_true(
        read_templates("{\" Base\": {\"Pool\": 0, \"folders\": \" lib/ \", \"files\": null,"
                       "\"allowed_networks\": [\"10.1.2.3/16\", \"0.0.0.0/0\", \"1.2.3.4\"]}}",
                       &templates, &err));
    assert_true(templates_find(&templates, "BASE", &found, &err));
    assert_int_equal(found->pool_size, 0);
    assert_int_equal(found->limits.memory_mb, 7);
    assert_string_equal(found->folders.items[0], "/usr/lib");
    const struct ipv4_range ranges[] = {{0x0a010000, 0xffff0000}, {0, 0}, {0x01020304, 0xffffffff}};
    assert_memory_equal(found->allowed_ranges, ranges, sizeof ranges);

    assert_true(templates_find(&templates, "code-interpreter-v1", &found, &err));
    assert_int_equal(found->pool_size, 2);
    assert_false(templates_find(&templates, "other", &found, &err));
    assert_contains(err.text, "known: base, code-interpreter-v1");
}

static void test_the_disk_size_defaults_to_half_of_the_templates_memory(void **state)
{
    AUTO(templates_free) struct templates templates = {0};
    struct error err;
    assert_true(read_templates("{\"a\": {\"memory_mb\": 100}, \"b\": {\"memory_mb\": 0},"
                               "\"c\": {\"disk_mb\": 9}}",
                               &templates, &err));
    const int expected_mb[] = {50, 1024, 9, 4};
    assert_int_equal(templates.count, COUNT_OF(expected_mb));
    for (size_t i = 0; i < templates.count && i < COUNT_OF(expected_mb); i++)
        assert_int_equal(templates.items[i].disk_mb, expected_mb[i]);
}

static void test_an_invalid_template_is_rejected_with_the_reason(void **state)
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
        AUTO(templates_free) struct templates templates = {0};
        struct error err;
        assert_false(read_templates(cases[i][0], &templates, &err));
        assert_contains(err.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_template_overrides_some_defaults_and_inherits_the_rest),
        cmocka_unit_test(test_the_disk_size_defaults_to_half_of_the_templates_memory),
        cmocka_unit_test(test_an_invalid_template_is_rejected_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
