#include "gateway/proxy/address.h"
#include "gateway/proxy/port_headers.h"
#include "support/tests/testing.h"

#include <ctype.h>

#define DOMAIN "sbx.example.com"
#define ID "0123456789abcdef0123"

static void test_a_preview_is_found_in_any_letter_case_and_with_any_port(void **state)
{
    static const char *const endings[] = {"", ".", ":3000", ".:443"};
    uint64_t seed = 5;
    for (int round = 0; round < 2000; round++) {
        int port = 1 + (int)random_below(&seed, UINT16_MAX);
        const char *ending = endings[random_below(&seed, COUNT_OF(endings))];
        AUTO(freep) char *host = text_format("%d-" ID "." DOMAIN "%s", port, ending);
        for (char *at = host; *at != '\0'; at++)
            if (random_below(&seed, 2) == 0)
                *at = (char)toupper(*at);
        struct sandbox_address address;
        assert_true(address_from_host(host, DOMAIN, &address));
        assert_string_equal(address.id, ID);
        assert_int_equal(address.port, port);
    }
}

static void test_only_some_names_are_previews(void **state)
{
    static const struct {
        const char *host;
        bool is_preview;
    } cases[] = {
        {"80-x." DOMAIN, true},
        {"80-x.more." DOMAIN, true},
        {"99999999999999999999-x." DOMAIN, true},
        {"80-" ID ".elsewhere.test", true},
        {"80-" ID, true},
        {"80-x.not" DOMAIN, false},
        {"80-." DOMAIN, false},
        {"80." DOMAIN, false},
        {"api." DOMAIN, false},
        {"1-gateway.example.com", false},
        {"127.0.0.1:3000", false},
        {"[::1]:3000", false},
        {"", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (address_from_host(cases[i].host, DOMAIN, &(struct sandbox_address){0}) !=
            cases[i].is_preview)
            fail_msg("%s", cases[i].host);
}

static void test_a_cookie_loses_its_domains_and_nothing_else(void **state)
{
    static const char *const domains[] = {"; Domain=a.b", ";domain", ";\tDOMAIN =.c", "; Domain="};
    static const char *const others[] = {"; Path=/domain", ";Secure", "; Domains=x", ";",
                                         "; a=b=c"};
    uint64_t seed = 7;
    for (int round = 0; round < 2000; round++) {
        AUTO(buffer_free) struct buffer cookie = {0};
        AUTO(buffer_free) struct buffer expected = {0};
        buffer_add_text(&cookie, "domain=1");
        buffer_add_text(&expected, "domain=1");
        for (uint64_t left = random_below(&seed, 6); left > 0; left--) {
            if (random_below(&seed, 2) == 0) {
                buffer_add_text(&cookie, domains[random_below(&seed, COUNT_OF(domains))]);
                continue;
            }
            const char *attribute = others[random_below(&seed, COUNT_OF(others))];
            buffer_add_text(&cookie, attribute);
            buffer_add_text(&expected, attribute);
        }
        AUTO(freep) char *stripped = port_headers_strip_cookie_domain(buffer_text(&cookie));
        assert_string_equal(stripped, buffer_text(&expected));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_preview_is_found_in_any_letter_case_and_with_any_port),
        cmocka_unit_test(test_only_some_names_are_previews),
        cmocka_unit_test(test_a_cookie_loses_its_domains_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
