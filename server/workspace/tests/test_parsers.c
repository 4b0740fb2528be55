/* Tests the parsers of client input: multipart forms, Connect frames and paths. */
#include "server/workspace/connect.h"
#include "server/workspace/paths.h"
#include "server/workspace/tests/multipart_trace.h"
#include "support/tests/testing.h"

static void test_multipart_parts_do_not_depend_on_chunk_size(void **state)
{
    static const char *const near_misses[] = {"\r\n", "--edge", "\r\n--edg", "\r\n\r\n", "-", "\r"};
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        AUTO(buffer_free) struct buffer form = {0};
        AUTO(buffer_free) struct buffer expected = {0};
        buffer_add_text(&form, round % 2 ? "preamble\r\n" : "");
        for (size_t part = random_below(&seed, 4); part > 0; part--) {
            AUTO(buffer_free) struct buffer content = {0};
            for (size_t piece = random_below(&seed, 5); piece > 0; piece--) {
                /* The "x" keeps random bytes from turning the last near miss into a delimiter. */
                buffer_add_text(&content, "x");
                add_random_bytes(&seed, &content, 30);
                buffer_printf(&content, "x%s", RANDOM_OF(&seed, near_misses));
            }
            buffer_printf(&form,
                          "--edge\r\nA: b\r\ncontent-disposition: form-data; filename=\"d/%zu\"; "
                          "name=file\r\n\r\n",
                          part);
            buffer_printf(&expected, "<file|d/%zu>", part);
            buffer_add(&form, content.data, content.size);
            buffer_add(&expected, content.data, content.size);
            buffer_add_text(&form, "\r\n");
            buffer_add_text(&expected, "</>");
        }
        buffer_add_text(&form, "--edge--");

        AUTO(buffer_free) struct buffer trace = {0};
        struct error err;
        size_t chunk_size = 1 + random_below(&seed, 64);
        assert_true(trace_form(buffer_span(&form), chunk_size, &trace, &err));
        assert_true(span_equals(buffer_span(&trace), buffer_span(&expected)));
        struct span truncated = {form.data, random_below(&seed, form.size)};
        assert_false(trace_form(truncated, chunk_size, &trace, &err));
    }
}

static void test_multipart_filenames_are_unquoted_and_unescaped(void **state)
{
    static const char *const cases[][2] = {
        {"filename=\"a;name=b\"", "<f|a;name=b></>"},
        {"filename=\"%22%0A%20%2\"", "<f|\"\n%20%2></>"},
        {"filename=\"a\\\\b\\c\\\"d\"", "<f|a\\b\\c\"d></>"},
        {"filename=\"a\\\"", "<f|a\\></>"},
        {"FileName= plain ", "<f|plain></>"},
        {"xfilename=a", "<f|none></>"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(freep)
        char *form = text_format(
            "--edge\r\nContent-Disposition: form-data; name=\"f\"; %s\r\n\r\n\r\n--edge--",
            cases[i][0]);
        AUTO(buffer_free) struct buffer trace = {0};
        struct error err;
        assert_true(trace_form(span_of(form), 7, &trace, &err));
        assert_string_equal(buffer_text(&trace), cases[i][1]);
    }
}

static void test_truncated_or_corrupt_connect_frames_are_rejected(void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        AUTO(buffer_free) struct buffer message = {0};
        AUTO(buffer_free) struct buffer body = {0};
        add_random_bytes(&seed, &message, 600);
        connect_add_frame(&body, buffer_span(&message));
        struct span found;
        struct error err;
        assert_true(connect_parse_frame(buffer_span(&body), &found, &err));
        assert_true(span_equals(found, buffer_span(&message)));

        struct span truncated = {body.data, random_below(&seed, body.size)};
        assert_false(connect_parse_frame(truncated, &found, &err));
        body.data[random_below(&seed, 5)] ^= 1;
        assert_false(connect_parse_frame(buffer_span(&body), &found, &err));
    }
}

static void test_paths_are_made_absolute_and_normalized(void **state)
{
    static const char *const cases[][2] = {
        {"", "/h/u"},
        {"~", "/h/u"},
        {"~/a/", "/h/u/a"},
        {"./~a", "/h/u/~a"},
        {"a//b/../c", "/h/u/a/c"},
        {"../../../..", "/"},
        {"/a/./...", "/a/..."},
        {"/", "/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(freep) char *path = NULL;
        struct error err;
        assert_true(path_resolve(cases[i][0], "/h/u/", &path, &err));
        assert_string_equal(path, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_multipart_parts_do_not_depend_on_chunk_size),
        cmocka_unit_test(test_multipart_filenames_are_unquoted_and_unescaped),
        cmocka_unit_test(test_truncated_or_corrupt_connect_frames_are_rejected),
        cmocka_unit_test(test_paths_are_made_absolute_and_normalized),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
