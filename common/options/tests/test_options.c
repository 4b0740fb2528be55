#include "common/options/options.h"
#include "support/tests/testing.h"

static const struct option_row rows[] = {
    {"some-port", "PORT", "80", "", option_parse_port, 0},
    {0},
};

static int parse(char **arguments, const char *variable, struct error *err)
{
    setenv("CELLRUN_SOME_PORT", variable, 1);
    int port = -1;
    return options_parse(rows, arguments, &port, err) ? port : -1;
}

static void test_the_flag_wins_over_the_variable_and_that_over_the_default(void **state)
{
    struct error err;
    assert_int_equal(parse((char *[]){NULL}, "", &err), 80);
    assert_int_equal(parse((char *[]){NULL}, " 81\r", &err), 81);
    assert_int_equal(parse((char *[]){"--some-port", "82", NULL}, "nonsense", &err), 82);
    assert_int_equal(parse((char *[]){"--some-port=82", "--some-port=0", NULL}, "", &err), 0);
}

static void test_a_mistake_is_named_with_its_source(void **state)
{
    struct error err;
    assert_int_equal(parse((char *[]){NULL}, "65536", &err), -1);
    assert_contains(err.text, "CELLRUN_SOME_PORT: \"65536\" is not");
    assert_int_equal(parse((char *[]){"--some-port=-1", NULL}, "", &err), -1);
    assert_contains(err.text, "--some-port: \"-1\" is not");
    assert_int_equal(parse((char *[]){"--some-port", NULL}, "", &err), -1);
    assert_string_equal(err.text, "--some-port needs a value");
    assert_int_equal(parse((char *[]){"--some=1", NULL}, "", &err), -1);
    assert_string_equal(err.text, "unknown option --some (did you mean --some-port?)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_flag_wins_over_the_variable_and_that_over_the_default),
        cmocka_unit_test(test_a_mistake_is_named_with_its_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
