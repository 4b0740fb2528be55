#include "protocol/catalog.h"
#include "protocol/kernelspec.h"
#include "support/tests/testing.h"

static bool load(const char *root, const char *text, struct kernelspec *spec, struct error *err)
{
    scratch_write(root, "share/jupyter/kernels/k/kernel.json", text);
    AUTO(freep) char *directory = text_format("%s/share/jupyter/kernels/k", root);
    return kernelspec_load(directory, spec, err);
}

static void test_placeholders_and_variables_are_filled_in(void **state)
{
    setenv("SHADE", "teal", 1);
    AUTO(kernelspec_free) struct kernelspec spec = {0};
    struct error err;
    assert_true(load(
        *state,
        "\xef\xbb\xbf{\"argv\": [\"run\", \"-f={connection_file}\", \"{resource_dir}/{x}\"],\r\n"
        "\"language\": \"R\", \"interrupt_mode\": \"Message\",\r\n"
        "\"env\": {\"A\": \"${SHADE}:$SHADE:$$SHADE:${UNSET_HERE}:$\"}}",
        &spec, &err));
    assert_string_equal(spec.language, "r");
    assert_true(spec.interrupt_by_message);
    assert_string_equal(spec.variables.items[0], "A=teal:teal:$SHADE:${UNSET_HERE}:$");

    AUTO(list_free) struct list command = kernelspec_command(&spec, "/{resource_dir}");
    assert_string_equal(command.items[0], "run");
    assert_string_equal(command.items[1], "-f=/{resource_dir}");
    assert_contains(command.items[2], "/kernels/k/{x}");
    assert_null(command.items[3]);
}

static void test_a_program_without_a_path_is_found_in_the_specs_environment(void **state)
{
    scratch_write(*state, "bin/python", "");
    AUTO(kernelspec_free) struct kernelspec spec = {0};
    struct error err;
    assert_true(load(*state, "{\"argv\": [\"python\"]}", &spec, &err));
    AUTO(freep) char *expected = text_format("%s/bin/python", (char *)*state);
    assert_string_equal(spec.argv.items[0], expected);
}

static void test_a_bad_spec_is_refused_with_its_cause(void **state)
{
    static const char *const cases[][2] = {
        {"{\"argv\": []}", "argv must be"},
        {"{\"argv\": [\"a\", 1]}", "argv must be"},
        {"{\"argv\": [\"a\"],}", "line 1"},
        {"{\"argv\": [\"a\"], \"env\": {\"A\": 1}}", "env: the value of A"},
        {"{\"argv\": [\"a\"], \"interrupt_mode\": \"x\"}", "interrupt_mode"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct kernelspec spec;
        struct error err;
        assert_false(load(*state, cases[i][0], &spec, &err));
        assert_contains(err.text, cases[i][1]);
        assert_contains(err.text, "k/kernel.json");
    }
}

static void test_the_search_follows_jupyters_order(void **state)
{
    const char *root = *state;
    scratch_write(root, "path/kernels/One/kernel.json", "{}");
    scratch_write(root, "path/kernels/two/not-a-spec", "");
    scratch_write(root, ".local/share/jupyter/kernels/one/kernel.json", "{}");
    scratch_write(root, ".local/share/jupyter/kernels/two/kernel.json", "{}");
    scratch_write(root, "share/jupyter/kernels/two/kernel.json", "{}");
    scratch_write(root, "share/jupyter/kernels/three/kernel.json", "{}");
    AUTO(freep) char *path = text_format(":%s/missing:%s/path", root, root);
    setenv("JUPYTER_PATH", path, 1);
    setenv("HOME", root, 1);
    unsetenv("JUPYTER_DATA_DIR");
    unsetenv("XDG_DATA_HOME");

    AUTO(list_free) struct list catalog = catalog_list(root);
    assert_string_equal(catalog_find(&catalog, "one") + strlen(root), "/path/kernels/One");
    assert_string_equal(catalog_find(&catalog, "two") + strlen(root),
                        "/.local/share/jupyter/kernels/two");
    assert_non_null(catalog_find(&catalog, "THREE"));
    assert_null(catalog_find(&catalog, "../kernels/three"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_placeholders_and_variables_are_filled_in),
        scratch_test(test_a_program_without_a_path_is_found_in_the_specs_environment),
        scratch_test(test_a_bad_spec_is_refused_with_its_cause),
        scratch_test(test_the_search_follows_jupyters_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
