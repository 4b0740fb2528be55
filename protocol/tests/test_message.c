#include "protocol/scan.h"
#include "protocol/session.h"
#include "support/tests/testing.h"

#include <zmq.h>

enum {
    ROUNDS = 1000,
    MAX_FRAMES = 4,
};

struct socket_pair {
    void *context;
    void *in;
    void *out;
    struct signer signer;
};

static int open_socket_pair(void **state)
{
    struct socket_pair *pair = NEW(struct socket_pair);
    *state = pair;
    pair->context = zmq_ctx_new();
    pair->in = zmq_socket(pair->context, ZMQ_PAIR);
    pair->out = zmq_socket(pair->context, ZMQ_PAIR);
    signer_init(&pair->signer, SIGNATURE_SHA256, span_of("key"));
    return zmq_bind(pair->in, "inproc://wire") | zmq_connect(pair->out, "inproc://wire");
}

static int close_socket_pair(void **state)
{
    AUTO(freep) struct socket_pair *pair = *state;
    return zmq_close(pair->in) | zmq_close(pair->out) | zmq_ctx_term(pair->context);
}

static enum receive_result receive(struct socket_pair *pair, struct message **message,
                                   struct error *err)
{
    assert_int_equal(
        zmq_poll(&(zmq_pollitem_t){.socket = pair->in, .events = ZMQ_POLLIN}, 1, 10000), 1);
    return message_receive(pair->in, &pair->signer, message, err);
}

static void send_raw(struct socket_pair *pair, const struct span *frames, size_t count)
{
    for (size_t i = 0; i < count; i++)
        zmq_send(pair->out, frames[i].data, frames[i].size, i + 1 < count ? ZMQ_SNDMORE : 0);
}

/*
 * Uses the second test case of RFC 4231, with its text spread over the four parts. The expected
 * values for BLAKE2b come from Python's hmac module.
 */
static void test_signatures_are_standard_hmacs(void **state)
{
    const struct span parts[] = {span_of("what do "), span_of("ya want"), span_of(""),
                                 span_of(" for nothing?")};
    struct signer signer;
    char hex[SIGNATURE_SIZE];
    signer_init(&signer, SIGNATURE_SHA256, span_of("Jefe"));
    assert_span(signer_sign(&signer, parts, hex),
                "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    signer_init(&signer, SIGNATURE_SHA512, span_of("Jefe"));
    assert_span(signer_sign(&signer, parts, hex),
                "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554"
                "9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737");
    signer_init(&signer, SIGNATURE_BLAKE2B, span_of("Jefe"));
    assert_span(signer_sign(&signer, parts, hex),
                "6ff884f8ddc2a6586b3c98a4cd6ebdf14ec10204b6710073eb5865ade37a2643"
                "b8807c1335d107ecdb9ffeaeb6828c4625ba172c66379efcd222c2de11727ab4");
    char long_key[BLAKE2B_BLOCK_SIZE + 1];
    memset(long_key, 'k', sizeof long_key);
    signer_init(&signer, SIGNATURE_BLAKE2B, (struct span){long_key, sizeof long_key});
    assert_span(signer_sign(&signer, parts, hex),
                "366fe1ea02a12053b4a156b3d27309b6795f8d016c3919314a96b20b9b95f82d"
                "cbf23d7a8ef2e7ca2861e68bdd2dbdf5d1a193d1c72e2da466f50c787e8c639f");
    signer_init(&signer, SIGNATURE_SHA256, span_of(""));
    assert_span(signer_sign(&signer, parts, hex), "");
}

static void assert_same_frames(struct span_array got, struct span_array sent)
{
    assert_int_equal(got.count, sent.count);
    for (size_t i = 0; i < got.count; i++)
        assert_true(span_equals(got.items[i], sent.items[i]));
}

static void test_random_routes_and_buffers_arrive_whole(void **state)
{
    struct socket_pair *pair = *state;
    struct session session;
    session_init(&session, &(struct connection){.key = "key"});
    uint64_t seed = 1;

    for (int round = 0; round < ROUNDS; round++) {
        struct buffer bytes[2 * MAX_FRAMES] = {0};
        struct span frames[2 * MAX_FRAMES];
        for (size_t i = 0; i < COUNT_OF(frames); i++) {
            add_random_bytes(&seed, &bytes[i], 80);
            bool looks_like_delimiter = i >= MAX_FRAMES && random_below(&seed, 4) == 0;
            frames[i] = looks_like_delimiter ? span_of("<IDS|MSG>") : buffer_span(&bytes[i]);
        }
        const struct message sent = {
            .route = {frames, random_below(&seed, MAX_FRAMES + 1)},
            .parent = span_of("{\"msg_id\": \"asked\"}"),
            .content = span_of("{\"n\": 1}"),
            .buffers = {frames + MAX_FRAMES, random_below(&seed, MAX_FRAMES + 1)},
        };
        struct error err;
        assert_true(session_send(&session, pair->out, "a \"type\"", sent, &err));

        AUTO(message_freep) struct message *got = NULL;
        assert_int_equal(receive(pair, &got, &err), RECEIVE_OK);
        assert_same_frames(got->route, sent.route);
        assert_same_frames(got->buffers, sent.buffers);
        assert_span(got->content, "{\"n\": 1}");
        assert_span(got->metadata, "{}");
        assert_true(scan_is(message_type(got), "a \"type\""));
        assert_true(message_has_parent(got, "asked"));
        for (size_t i = 0; i < COUNT_OF(bytes); i++)
            buffer_free(&bytes[i]);
    }
}

static void test_any_damage_to_the_frames_drops_the_message(void **state)
{
    struct socket_pair *pair = *state;
    uint64_t seed = 2;
    for (int round = 0; round < ROUNDS; round++) {
        char hex[SIGNATURE_SIZE];
        struct span frames[] = {
            span_of("<IDS|MSG>"), {0},           span_of("{\"msg_type\":\"t\"}"),
            span_of("{ }"),       span_of("{}"), span_of("{\"a\":1}")};
        frames[1] = signer_sign(&pair->signer, frames + 2, hex);

        size_t count = COUNT_OF(frames);
        struct span *damaged = &RANDOM_OF(&seed, frames);
        AUTO(freep) char *copy = memory_check(strndup(damaged->data, damaged->size));
        size_t at = random_below(&seed, damaged->size);
        damaged->data = copy;
        if (round % 3 == 0)
            copy[at] = (char)(copy[at] ^ (1 << random_below(&seed, 8)));
        else if (round % 3 == 1)
            damaged->size = at;
        else
            *damaged = frames[--count];
        send_raw(pair, frames, count);

        struct message *got = NULL;
        struct error err;
        assert_int_equal(receive(pair, &got, &err), RECEIVE_DROPPED);
        assert_null(got);
        assert_int_equal(message_receive(pair->in, &pair->signer, &got, &err), RECEIVE_NONE);
    }
}

static void test_the_signature_is_checked_before_the_json(void **state)
{
    struct socket_pair *pair = *state;
    char hex[SIGNATURE_SIZE];
    struct span frames[] = {span_of("<IDS|MSG>"), span_of("00"), span_of("{\"msg_type\":\"t\"}"),
                            span_of("null"),      span_of("{}"), span_of("{oops")};
    AUTO(message_freep) struct message *got = NULL;
    struct error err;

    send_raw(pair, frames, COUNT_OF(frames));
    assert_int_equal(receive(pair, &got, &err), RECEIVE_DROPPED);
    assert_string_equal(err.text, "its signature is wrong");

    frames[1] = signer_sign(&pair->signer, frames + 2, hex);
    send_raw(pair, frames, COUNT_OF(frames));
    assert_int_equal(receive(pair, &got, &err), RECEIVE_DROPPED);
    assert_string_equal(err.text, "its content is not a JSON object");

    frames[5] = span_of("{}");
    frames[1] = signer_sign(&pair->signer, frames + 2, hex);
    send_raw(pair, frames, COUNT_OF(frames));
    assert_int_equal(receive(pair, &got, &err), RECEIVE_OK);
    assert_span(got->parent, "{}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_signatures_are_standard_hmacs),
        cmocka_unit_test(test_random_routes_and_buffers_arrive_whole),
        cmocka_unit_test(test_any_damage_to_the_frames_drops_the_message),
        cmocka_unit_test(test_the_signature_is_checked_before_the_json),
    };
    return cmocka_run_group_tests(tests, open_socket_pair, close_socket_pair);
}
