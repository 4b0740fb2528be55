#include "support/log.h"
#include "support/tests/testing.h"

static void test_errors_gain_context_on_the_way_up(void **state)
{
    struct error err;
    errno = ENOENT;
    assert_false(error_errno(&err, "cannot open %s", "x"));
    assert_false(error_wrap(&err, "step %d", 2));
    assert_string_equal(err.text, "step 2: cannot open x: No such file or directory");
}

static void test_a_long_error_is_cut_and_not_overrun(void **state)
{
    struct error err;
    error_set(&err, ERROR_INVALID, "%5000s", "cause");
    error_wrap(&err, "%5000s", "context");
    assert_int_equal(strlen(err.text), sizeof err.text - 1);
}

static void test_printf_appends_text_of_any_length(void **state)
{
    for (int width = 1; width < 600; width++) {
        AUTO(buffer_free) struct buffer buffer = {0};
        buffer_add_text(&buffer, "<");
        buffer_printf(&buffer, "%*s", width, ">");
        assert_int_equal(buffer.size, width + 1);
        assert_int_equal(buffer.data[width], '>');
    }
}

static void test_text_cannot_forge_a_log_line(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    log_to(ends[1], "name %s", "a\ncellrun: b\033[2J");
    char line[128] = "";
    assert_true(read(ends[0], line, sizeof line - 1) > 0);
    assert_string_equal(line, "cellrun: name a\\ncellrun: b\\x1b[2J\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_errors_gain_context_on_the_way_up),
        cmocka_unit_test(test_a_long_error_is_cut_and_not_overrun),
        cmocka_unit_test(test_printf_appends_text_of_any_length),
        cmocka_unit_test(test_text_cannot_forge_a_log_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
