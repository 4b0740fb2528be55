#include "common/http/connection.h"
#include "common/http/spool.h"
#include "common/http/tests/loopback.h"
#include "support/tests/testing.h"

#define GET(target) "GET " target " HTTP/1.1\r\n"
#define POST(target) "POST " target " HTTP/1.1\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

struct example {
    const char *sent;
    const char *replies; /* as loopback_summarize writes them */
};

/* Requests after which the connection stays open. */
static const struct example valid[] = {
    {GET("/echo?a=b") "\r\n", "[200 /echo?a=b:]"},
    {"\r\n" GET("/later") "\r\n\r\n", "[200 later]"},
    {GET("/stream") "\r\n", "[200 one,two]"},
    {GET("http://localhost:1/echo?a") "\r\n", "[200 /echo?a:]"},
    {GET("//echo#part") "\r\n", "[200 /echo?:]"},
    {GET("/echo?path=\xc3\xa9") "Name: \xc3\xa9\r\n\r\n", "[200 /echo?path=%C3%A9:]"},
    {GET("/missing") "\r\n", "[404 No route for GET /missing]"},
    {"GET /later HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "[200 later]"},
    {POST("/echo") "content-length:  2 \r\nEmpty:\r\n\r\n\xc3\xa9", "[200 /echo?:\xc3\xa9]"},
    {POST("/echo") "\r\n", "[200 /echo?:]"},
    {POST("/echo") CHUNKED "\r\n1;x=\"y\"\r\na\r\n2;z\r\nbc\r\n0\r\nTrailer: 1\r\n\r\n",
     "[200 /echo?:abc]"},
    {POST("/count") "Transfer-Encoding: Chunked\r\n\r\nA\r\n0123456789\r\n0\r\n\r\n",
     "[200 10 bytes]"},
    {POST("/echo") "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\nx",
     "[200 /echo?:x]"},
    {GET("/echo") "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n", "[200 /echo?:]"},
};

static void expect_replies(struct loopback *loopback, const char *expected)
{
    AUTO(buffer_free) struct buffer summary = {0};
    assert_true(loopback_summarize(loopback, &summary));
    assert_string_equal(buffer_text(&summary), expected);
}

static void test_pipelined_requests_are_answered_in_order_however_they_are_split(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        AUTO(buffer_free) struct buffer sent = {0};
        AUTO(buffer_free) struct buffer expected = {0};
        size_t count = 1 + random_below(&seed, 8);
        for (size_t i = 0; i < count; i++) {
            const struct example *example = &RANDOM_OF(&seed, valid);
            buffer_add_text(&sent, example->sent);
            buffer_add_text(&expected, example->replies);
        }
        AUTO(loopback_close) struct loopback loopback = loopback_open();
        loopback_send(&loopback, buffer_span(&sent), 1 + random_below(&seed, round % 2 ? 9 : 900));
        for (size_t i = 0; i < count; i++)
            loopback_run(&loopback);
        expect_replies(&loopback, buffer_text(&expected));
        assert_true(loopback.is_open);
    }
}

static void test_the_connection_closes_when_the_client_asks(void **state)
{
    static const struct example examples[] = {
        {GET("/later") "Connection: TE, close\r\n\r\n", "[200 later]"},
        {"GET /later HTTP/1.0\r\n\r\n", "[200 later]"},
        {"GET /stream HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "[200 one,two"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        AUTO(loopback_close) struct loopback loopback = loopback_open();
        loopback_send(&loopback, span_of(examples[i].sent), SIZE_MAX);
        loopback_send(&loopback, span_of(GET("/echo") "\r\n"), SIZE_MAX);
        expect_replies(&loopback, examples[i].replies);
        assert_false(loopback.is_open);
    }
}

static void test_ambiguous_framing_is_refused_and_nothing_after_it_is_read(void **state)
{
    static const char *const requests[] = {
        POST("/echo") "Content-Length: 5\r\n" CHUNKED "\r\n0\r\n\r\n",
        POST("/echo") CHUNKED "Content-Length: 5\r\n\r\n0\r\n\r\n",
        POST("/echo") "Content-Length: 0\r\nContent-Length: 1\r\n\r\n",
        POST("/echo") "Content-Length: 1, 1\r\n\r\nx",
        POST("/echo") "Content-Length: +1\r\n\r\nx",
        POST("/echo") "Content-Length: 9223372036854775808\r\n\r\n",
        POST("/echo") "Content-Length : 1\r\n\r\nx",
        POST("/echo") "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        POST("/echo") "Transfer-Encoding: identity\r\n\r\n",
        POST("/echo") "Transfer-Encoding:\r\n\r\n",
        POST("/echo") CHUNKED CHUNKED "\r\n0\r\n\r\n",
        POST("/echo") CHUNKED "\r\n1\r\nabc0\r\n\r\n",
        POST("/count") CHUNKED "\r\n0x1\r\na\r\n0\r\n\r\n",
        POST("/echo") "A: b\rContent-Length: 1\r\n\r\nx",
        POST("/echo") "Host: a\r\nHost: b\r\n\r\n",
        "POST /echo HTTP/1.0\r\n" CHUNKED "\r\n0\r\n\r\n",
        "GET /echo HTTP/2.0\r\n\r\n",
        "\x16\x03\x01\x02",
    };
    for (size_t i = 0; i < 2 * COUNT_OF(requests); i++) {
        AUTO(loopback_close) struct loopback loopback = loopback_open();
        AUTO(freep) char *sent = text_format("%s" GET("/echo") "\r\n", requests[i / 2]);
        loopback_send(&loopback, span_of(sent), i % 2 == 0 ? 1 : SIZE_MAX);
        AUTO(buffer_free) struct buffer summary = {0};
        assert_true(loopback_summarize(&loopback, &summary));
        if (!text_starts_with(buffer_text(&summary), "[400 The request is not valid HTTP: ") ||
            strstr(summary.data, "][") != NULL || loopback.is_open)
            fail_msg("%s\ngave %s", requests[i / 2], summary.data);
    }
}

static void test_a_mistake_made_by_hand_is_named(void **state)
{
    static const struct example examples[] = {
        {"GET /echo HTTP/1.1\nHost: localhost\n\n", "lines must end in CRLF"},
        {GET("/echo?a b") "\r\n", "a space is %20"},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "only HTTP/1.0 and HTTP/1.1"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        AUTO(loopback_close) struct loopback loopback = loopback_open();
        loopback_send(&loopback, span_of(examples[i].sent), SIZE_MAX);
        AUTO(buffer_free) struct buffer summary = {0};
        assert_true(loopback_summarize(&loopback, &summary));
        assert_contains(buffer_text(&summary), examples[i].replies);
    }
}

static void test_a_reply_to_head_has_no_body(void **state)
{
    AUTO(loopback_close) struct loopback loopback = loopback_open();
    loopback_send(&loopback, span_of("HEAD /later HTTP/1.1\r\n\r\nHEAD /stream HTTP/1.1\r\n\r\n"),
                  9);
    evbuffer_add(loopback.received, "", 1);
    const char *text = (char *)evbuffer_pullup(loopback.received, -1);
    assert_contains(text, "Content-Length: 5\r\n\r\nHTTP/1.1 200 OK\r\n");
    assert_string_equal(strstr(text, "Transfer-Encoding"), CHUNKED "\r\n");
    assert_true(loopback.is_open);
}

static void test_a_head_is_answered_before_its_body_is_sent(void **state)
{
    static const struct example examples[] = {
        {POST("/echo") "Expect: 100-Continue\r\nContent-Length: 9\r\n\r\n", "[100 ]"},
        {POST("/count") "Expect: 100-continue\r\n" CHUNKED "\r\n", "[100 ]"},
        {POST("/echo") "Expect: 100-continue\r\nContent-Length: 1048577\r\n\r\n",
         "[413 The body is over 1 MiB (--max-body-mb)]"},
        {POST("/missing") "Content-Length: 9\r\n\r\n", "[404 No route for POST /missing]"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        AUTO(loopback_close) struct loopback loopback = loopback_open();
        loopback_send(&loopback, span_of(examples[i].sent), SIZE_MAX);
        expect_replies(&loopback, examples[i].replies);
    }
}

static void test_endless_headers_trailers_and_chunks_are_refused(void **state)
{
    static const char too_long[] = "[431 The headers are over 1 KiB (--max-header-kb)]";
    static const struct {
        const char *start;
        const char *repeated;
        const char *replies;
    } cases[] = {
        {GET("/echo"), "A: b\r\n", too_long},
        {"GET /", "\xc3\xa9", too_long},
        {POST("/count") CHUNKED "\r\n0\r\n", "A: b\r\n", too_long},
        {POST("/count") CHUNKED "\r\n1;", "a", too_long},
        {POST("/echo") CHUNKED "\r\n", "10\r\n0123456789abcdef\r\n",
         "[413 The body is over 1 MiB (--max-body-mb)]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(buffer_free) struct buffer sent = {0};
        buffer_add_text(&sent, cases[i].start);
        while (sent.size < 2 * 1024 * 1024)
            buffer_add_text(&sent, cases[i].repeated);
        AUTO(loopback_close) struct loopback loopback = loopback_open();
        loopback_send(&loopback, buffer_span(&sent), SIZE_MAX);
        expect_replies(&loopback, cases[i].replies);
    }
}

/* A route that only keeps its request, for the test to act as its handler. */
struct kept {
    struct http_request *request;
    bool has_left;
    bool has_room;
};

static void note_left(void *kept)
{
    ((struct kept *)kept)->has_left = true;
}

static void note_room(void *kept)
{
    ((struct kept *)kept)->has_room = true;
}

static bool route_keep(void *arg, struct http_request *request, struct error *err)
{
    struct kept *kept = arg;
    kept->request = request;
    http_on_client_left(request, note_left, kept);
    return true;
}

static struct loopback open_keeping(struct kept *kept, const char *head)
{
    static const struct http_route routes[] = {{HTTP_METHOD_POST, "/keep", route_keep}, {0}};
    static const struct http_api api = {.routes = routes, .streams_bodies = true};
    struct loopback loopback = loopback_open();
    http_server_add_api(loopback.server, &api, kept);
    loopback_send(&loopback, span_of(head), SIZE_MAX);
    return loopback;
}

static void test_an_unread_body_stops_its_client_whose_leaving_is_still_seen(void **state)
{
    static const char block[64 * 1024];
    struct kept kept = {0};
    AUTO(loopback_close)
    struct loopback loopback =
        open_keeping(&kept, POST("/keep") "Content-Length: 999999999\r\n\r\n");
    size_t sent = 0;
    for (int i = 0; i < 200; i++) {
        sent += (size_t)MAX(write(loopback.fd, block, sizeof block), 0);
        loopback_run(&loopback);
    }
    assert_in_range(sent, sizeof block, 2 * 1024 * 1024);
    assert_false(kept.has_left);

    shutdown(loopback.fd, SHUT_RDWR);
    while (!kept.has_left)
        event_base_loop(loopback.base, EVLOOP_ONCE);
    http_reply_client_left(kept.request);
}

static int count_blocks(struct evbuffer *buffer)
{
    return evbuffer_peek(buffer, -1, NULL, NULL, 0);
}

static void test_bytes_that_arrive_one_at_a_time_share_their_memory(void **state)
{
    static const char bytes[1000];
    struct kept kept = {0};
    AUTO(loopback_close)
    struct loopback loopback = open_keeping(&kept, POST("/keep") "Content-Length: 2000\r\n\r\n");
    const struct server_request *request = server_request_of(kept.request);

    struct evbuffer *taken = evbuffer_new();
    for (size_t i = 0; i < sizeof bytes; i++) {
        loopback_send(&loopback, (struct span){bytes, 1}, 1);
        http_body_take(kept.request, taken);
    }
    assert_in_range(count_blocks(taken), 1, 4);
    evbuffer_free(taken);

    loopback_send(&loopback, (struct span){bytes, sizeof bytes}, 1);
    assert_in_range(count_blocks(request->arrived), 1, 4);

    /* These come after the body, so they wait as the start of a pipelined request. */
    loopback_send(&loopback, (struct span){bytes, sizeof bytes}, 1);
    assert_in_range(count_blocks(connection_transport(request->connection)->input), 1, 4);
    http_reply_no_content(kept.request);
}

static void test_a_backlog_is_limited_and_is_delivered_in_order(void **state)
{
    struct kept kept = {0};
    AUTO(loopback_close) struct loopback loopback = open_keeping(&kept, POST("/keep") "\r\n");
    struct http_stream *stream = http_stream_open(kept.request, "text/plain", note_left, &kept);
    AUTO(buffer_free) struct buffer expected = {0};
    buffer_add_text(&expected, "[200 ");
    for (int number = 0; !http_stream_is_full(stream, note_room); number++) {
        AUTO(freep) char *line = text_format("%50000d", number);
        buffer_add_text(&expected, line);
        http_stream_write(stream, span_of(line));
        run_until_quiet(loopback.base);
    }
    assert_in_range(expected.size, 4 * 1024 * 1024, SPOOL_MAX_SIZE + 6 * 1024 * 1024);

    while (!kept.has_room)
        loopback_run(&loopback);
    http_stream_end(stream, span_of("end"));
    while (http_server_is_replying(loopback.server))
        loopback_run(&loopback);
    buffer_add_text(&expected, "end]");
    AUTO(buffer_free) struct buffer summary = {0};
    assert_true(loopback_summarize(&loopback, &summary));
    assert_true(span_equals(buffer_span(&summary), buffer_span(&expected)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pipelined_requests_are_answered_in_order_however_they_are_split),
        cmocka_unit_test(test_the_connection_closes_when_the_client_asks),
        cmocka_unit_test(test_ambiguous_framing_is_refused_and_nothing_after_it_is_read),
        cmocka_unit_test(test_a_mistake_made_by_hand_is_named),
        cmocka_unit_test(test_a_reply_to_head_has_no_body),
        cmocka_unit_test(test_a_head_is_answered_before_its_body_is_sent),
        cmocka_unit_test(test_endless_headers_trailers_and_chunks_are_refused),
        cmocka_unit_test(test_an_unread_body_stops_its_client_whose_leaving_is_still_seen),
        cmocka_unit_test(test_bytes_that_arrive_one_at_a_time_share_their_memory),
        cmocka_unit_test(test_a_backlog_is_limited_and_is_delivered_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
