#include "common/http/tests/loopback.h"
#include "support/tests/testing.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"

static const size_t piece_sizes[] = {1, 2, 7, SIZE_MAX};

static void test_each_framing_gives_the_whole_body(void **state)
{
    static const char *const replies[] = {
        OK "Content-Length: 5\r\n\r\nhello",
        OK "Content-Length: 5\r\n\r\nhelloHTTP/1.1 418 Forged\r\n\r\n",
        OK "\r\nhello",
        "HTTP/1.0 200 OK\r\n\r\nhello",
        CHUNKED "2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: x\r\n\r\n",
        "HTTP/1.1 100 Continue\r\n\r\n" OK "Content-Length: 5\r\n\r\nhello",
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        for (size_t j = 0; j < COUNT_OF(piece_sizes); j++) {
            struct client_outcome outcome =
                request_scripted(HTTP_METHOD_GET, span_of(replies[i]), piece_sizes[j]);
            assert_true(outcome.is_whole);
            assert_int_equal(outcome.status, 200);
            assert_span(buffer_span(&outcome.body), "hello");
            buffer_free(&outcome.body);
        }
    }
}

static void test_some_replies_have_no_body_whatever_their_length(void **state)
{
    struct span to_head = span_of(OK "Content-Length: 5\r\n\r\n");
    struct span not_modified = span_of("HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n");
    assert_true(request_scripted(HTTP_METHOD_HEAD, to_head, SIZE_MAX).is_whole);
    assert_true(request_scripted(HTTP_METHOD_GET, not_modified, SIZE_MAX).is_whole);
}

static void test_a_cut_off_reply_differs_from_an_invalid_one(void **state)
{
    static const struct {
        const char *reply;
        enum error_kind kind;
    } cases[] = {
        {"", ERROR_UPSTREAM_GONE},
        {OK, ERROR_UPSTREAM_GONE},
        {OK "Content-Length: 9\r\n\r\nshort", ERROR_UPSTREAM_GONE},
        {CHUNKED "5\r\nhello\r\n", ERROR_UPSTREAM_GONE},
        {"nonsense\r\n\r\n", ERROR_SYSTEM},
        {"HTTP/1.1 101 Switching\r\n\r\n", ERROR_SYSTEM},
        {"HTTP/1.1 999 Odd\r\n\r\n", ERROR_SYSTEM},
        {OK "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", ERROR_SYSTEM},
        {CHUNKED "zz\r\n", ERROR_SYSTEM},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct client_outcome outcome =
            request_scripted(HTTP_METHOD_GET, span_of(cases[i].reply), SIZE_MAX);
        assert_false(outcome.is_whole);
        assert_int_equal(outcome.error_kind, cases[i].kind);
        buffer_free(&outcome.body);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_framing_gives_the_whole_body),
        cmocka_unit_test(test_some_replies_have_no_body_whatever_their_length),
        cmocka_unit_test(test_a_cut_off_reply_differs_from_an_invalid_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
