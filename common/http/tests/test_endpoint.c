#include "common/http/endpoint.h"
#include "support/tests/testing.h"

#include <netdb.h>

static void expect(const char *url, const char *address, int port, const char *prefix)
{
    AUTO(endpoint_free) struct endpoint endpoint = {0};
    struct error err;
    assert_true(endpoint_parse(url, &endpoint, &err));
    char host[NI_MAXHOST];
    char service[NI_MAXSERV];
    assert_int_equal(getnameinfo((struct sockaddr *)&endpoint.address, endpoint.address_size, host,
                                 sizeof host, service, sizeof service,
                                 NI_NUMERICHOST | NI_NUMERICSERV),
                     0);
    assert_string_equal(host, address);
    assert_int_equal(strtol(service, NULL, 10), port);
    assert_string_equal(endpoint.prefix, prefix);
}

static void test_urls_as_people_type_them(void **state)
{
    expect("HTTP://LocalHost:49999/", "127.0.0.1", 49999, "");
    expect("localhost:1", "127.0.0.1", 1, "");
    expect("http://[::1]/t/a+b//", "::1", 80, "/t/a+b");
}

static void test_a_mistake_does_not_show_the_path(void **state)
{
    const char *const urls[] = {"https://localhost/t/secret", "http:///t/secret", "a b/t/secret"};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        AUTO(endpoint_free) struct endpoint endpoint = {0};
        struct error err;
        assert_false(endpoint_parse(urls[i], &endpoint, &err));
        assert_string_equal(err.text, "it must look like http://HOST:PORT");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_urls_as_people_type_them),
        cmocka_unit_test(test_a_mistake_does_not_show_the_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
