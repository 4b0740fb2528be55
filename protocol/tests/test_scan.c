#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/tests/testing.h"

#include <jansson.h>

enum {
    ROUNDS = 3000
};

static struct span checked(const char *text)
{
    struct span span = span_of(text);
    assert_true(scan_check(&span));
    return span;
}

static void test_refuses_what_is_not_one_value(void **state)
{
    static const char *const texts[] = {
        "",      " ",     "{",    "[1,]",    "[,1]",       "{\"a\"}",   "{\"a\":}",
        "{1:2}", "[1}",   "01",   "1.",      "-",          "1e",        "+1",
        "nul",   "nullx", "\"a",  "\"\\x\"", "\"\\",       "\"\\u12\"", "\"a\nb\"",
        "1 2",   "[1]]",  "-NaN", "[1 2]",   "{\"a\":1,}",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct span span = span_of(texts[i]);
        if (scan_check(&span))
            fail_msg("accepted %s", texts[i]);
    }
}

static void test_accepts_and_emits_values_that_jansson_refuses(void **state)
{
    static const char *const pairs[][2] = {
        {" [ NaN, Infinity,\r\n-Infinity, \"NaN\" ] ", "[null,null,null,\"NaN\"]"},
        {"[123456789012345678901234567890, 0.1, -0, 1E+2]",
         "[123456789012345678901234567890, 0.1, -0, 1E+2]"},
        {"{\"\\u0000\": \"\\ud9ab\"}", "{\"\\u0000\": \"\\ud9ab\"}"},
        {"\"a\xff\xc3 \xe2\x80\xa8\xf0\x9f\x98\x80\"", "\"a\\ufffd\\ufffd \\u2028\\ud83d\\ude00\""},
        {"\"\xed\xa0\x80\xc0\xaf\xc3\"", "\"\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\""},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO(buffer_free) struct buffer out = {0};
        emit_value(&out, checked(pairs[i][0]));
        assert_span(buffer_span(&out), pairs[i][1]);
    }
}

static void test_nesting_has_a_limit(void **state)
{
    for (size_t depth = SCAN_MAX_DEPTH; depth <= SCAN_MAX_DEPTH + 1; depth++) {
        AUTO(freep) char *text = memory_check(malloc(2 * depth));
        memset(text, '[', depth);
        memset(text + depth, ']', depth);
        assert_int_equal(scan_check(&(struct span){text, 2 * depth}), depth == SCAN_MAX_DEPTH);
    }
}

static void test_finds_members_however_their_keys_are_escaped(void **state)
{
    struct span object = checked("{\"a\":{\"b\":\"}\\\\\"}, \"text\\/plain\" : [1], \"b\":true}");
    assert_span(scan_member(object, "text/plain"), "[1]");
    assert_span(scan_member(object, "b"), "true");
    assert_int_equal(scan_type(scan_member(object, "c")), SCAN_ABSENT);
    assert_int_equal(scan_type(scan_member(checked("[\"b\",1]"), "b")), SCAN_ABSENT);
}

static void test_a_lone_surrogate_decodes_to_the_replacement(void **state)
{
    AUTO(buffer_free) struct buffer out = {0};
    scan_decode(checked("\"\\ud83d\\u0041\\ude00\\ud83d\\ude00\\ud83d\""), &out);
    assert_span(buffer_span(&out), "\uFFFDA\uFFFD\U0001F600\uFFFD");
}

static json_t *random_string(uint64_t *seed)
{
    static const char *const pieces[] = {
        "a",  "plain text, 8+", "\"",     "\\",         "\\\\", "/",
        "\n", "\x01",           "\x7f",   "]",          "}",    ",",
        ":",  "\u00e9",         "\u2028", "\U0001F600",
    };
    AUTO(buffer_free) struct buffer text = {0};
    for (size_t left = random_below(seed, 8); left > 0; left--)
        buffer_add_text(&text, RANDOM_OF(seed, pieces));
    return json_string(buffer_text(&text));
}

static json_t *random_value(uint64_t *seed, int depth)
{
    size_t kind = random_below(seed, depth > 0 ? 8 : 5);
    json_t *const scalars[] = {json_null(), json_boolean(random_below(seed, 2))};
    if (kind < COUNT_OF(scalars))
        return scalars[kind];
    if (kind == 2)
        return json_integer((json_int_t)random_below(seed, 2000) - 1000);
    if (kind == 3)
        return json_real(((double)random_below(seed, 2000) - 1000) * 1e-9);
    if (kind == 4)
        return random_string(seed);

    json_t *container = kind == 5 ? json_array() : json_object();
    for (size_t left = random_below(seed, 5); left > 0; left--) {
        json_auto_t *key = random_string(seed);
        if (kind == 5)
            json_array_append_new(container, random_value(seed, depth - 1));
        else
            json_object_set_new(container, json_string_value(key), random_value(seed, depth - 1));
    }
    return container;
}

static char *dump_in_random_style(uint64_t *seed, const json_t *value)
{
    static const size_t styles[] = {JSON_COMPACT, JSON_INDENT(2), JSON_ENSURE_ASCII,
                                    JSON_ESCAPE_SLASH};
    return json_dumps(value, JSON_ENCODE_ANY | RANDOM_OF(seed, styles));
}

static void assert_emits(struct span span, const json_t *expected)
{
    AUTO(buffer_free) struct buffer out = {0};
    emit_value(&out, span);
    for (size_t i = 0; i < out.size; i++)
        assert_in_range((unsigned char)out.data[i], ' ', 0x7f);
    json_auto_t *again = json_loadb(out.data, out.size, JSON_DECODE_ANY, NULL);
    assert_true(json_equal(again, expected));
}

static void assert_scans_as(struct span span, json_t *value)
{
    assert_emits(span, value);

    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(span, &text);
    assert_span(buffer_span(&text), json_is_string(value) ? json_string_value(value) : "");

    size_t count = 0;
    struct scan_cursor cursor = scan_items(span);
    for (struct span item; scan_next_item(&cursor, &item); count++)
        assert_scans_as(item, json_array_get(value, count));
    assert_int_equal(count, json_array_size(value));

    const char *key;
    json_t *member;
    json_object_foreach(value, key, member)
        assert_scans_as(scan_member(span, key), member);
}

static void test_agrees_with_jansson_on_random_documents(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        json_auto_t *value = random_value(&seed, 4);
        AUTO(freep) char *text = dump_in_random_style(&seed, value);
        assert_scans_as(checked(text), value);
    }
}

/* Returns true if jansson refused something that the scanner accepts on purpose. */
static bool is_known_difference(const json_error_t *why)
{
    enum json_error_code code = json_error_code(why);
    return code == json_error_invalid_utf8 || code == json_error_numeric_overflow ||
           code == json_error_null_character || code == json_error_null_byte_in_key ||
           strstr(why->text, "invalid Unicode") != NULL;
}

static void test_agrees_with_jansson_on_damaged_documents(void **state)
{
    static const char damage[] = "\"\\{}[],:.-+eEu0 \n\xff";
    uint64_t seed = 2;
    int accepted = 0;
    for (int round = 0; round < 10 * ROUNDS; round++) {
        json_auto_t *value = random_value(&seed, 3);
        AUTO(freep) char *whole = dump_in_random_style(&seed, value);
        size_t size =
            random_below(&seed, 4) ? strlen(whole) : 1 + random_below(&seed, strlen(whole));

        /* The copy has no terminating NUL, so that ASan catches any read past the end. */
        AUTO(freep) char *text = memcpy(memory_check(malloc(size)), whole, size);
        text[random_below(&seed, size)] = damage[random_below(&seed, sizeof damage - 1)];

        json_error_t why;
        json_auto_t *parsed = json_loadb(text, size, JSON_DECODE_ANY, &why);
        struct span span = {text, size};
        bool valid = scan_check(&span);
        if (valid != (parsed != NULL) && !(valid && is_known_difference(&why)))
            fail_msg("the scanner says %d for %.*s", valid, (int)size, text);
        if (parsed != NULL)
            assert_scans_as(span, parsed);
        if (valid)
            accepted++;
    }
    assert_in_range(accepted, ROUNDS / 2, 9 * ROUNDS);
}

static void test_any_bytes_become_a_valid_string(void **state)
{
    uint64_t seed = 3;
    for (int round = 0; round < ROUNDS; round++) {
        AUTO(buffer_free) struct buffer bytes = {0};
        json_auto_t *valid = random_string(&seed);
        buffer_add_text(&bytes, json_string_value(valid));
        add_random_bytes(&seed, &bytes, round % 2 ? 24 : 0);

        AUTO(buffer_free) struct buffer out = {0};
        emit_string(&out, buffer_span(&bytes));
        json_auto_t *back = json_loadb(out.data, out.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        json_auto_t *expected = json_stringn(buffer_text(&bytes), bytes.size);
        assert_non_null(back);
        if (expected != NULL)
            assert_true(json_equal(back, expected));
        else
            assert_non_null(memmem(json_string_value(back), json_string_length(back), "\uFFFD", 3));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_refuses_what_is_not_one_value),
        cmocka_unit_test(test_accepts_and_emits_values_that_jansson_refuses),
        cmocka_unit_test(test_nesting_has_a_limit),
        cmocka_unit_test(test_finds_members_however_their_keys_are_escaped),
        cmocka_unit_test(test_a_lone_surrogate_decodes_to_the_replacement),
        cmocka_unit_test(test_agrees_with_jansson_on_random_documents),
        cmocka_unit_test(test_agrees_with_jansson_on_damaged_documents),
        cmocka_unit_test(test_any_bytes_become_a_valid_string),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
