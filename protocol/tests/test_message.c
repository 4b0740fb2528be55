#include "protocol/scan.h"
#include "protocol/session.h"
#include "support/tests/testing.h"

#include <zmq.h>

enum {
    ROUNDS = 1000,
    MOST_FRAMES = 4,
};

struct wire {
    void *context;
    void *in;
    void *out;
    struct signer signer;
};

static int wire_open(void **state)
{
    struct wire *wire = *state = NEW(struct wire);
    wire->context = zmq_ctx_new();
    wire->in = zmq_socket(wire->context, ZMQ_PAIR);
    wire->out = zmq_socket(wire->context, ZMQ_PAIR);
    signer_init(&wire->signer, SIGNATURE_SHA256, span_of("key"));
    return zmq_bind(wire->in, "inproc://wire") | zmq_connect(wire->out, "inproc://wire");
}

static int wire_close(void **state)
{
    AUTO(freep) struct wire *wire = *state;
    return zmq_close(wire->in) | zmq_close(wire->out) | zmq_ctx_term(wire->context);
}

static enum receipt receive(struct wire *wire, struct message **message, struct error *err)
{
    assert_int_equal(zmq_poll(&(zmq_pollitem_t){wire->in, 0, ZMQ_POLLIN, 0}, 1, 10000), 1);
    return message_receive(wire->in, &wire->signer, message, err);
}

static void send_raw(struct wire *wire, const struct span *frames, size_t count)
{
    for (size_t i = 0; i < count; i++)
        zmq_send(wire->out, frames[i].data, frames[i].size, i + 1 < count ? ZMQ_SNDMORE : 0);
}

/* The second test case of RFC 4231, with its text spread over the four parts. BLAKE2b's values are
 * from Python's hmac. */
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
    struct wire *wire = *state;
    struct session session;
    session_init(&session, &(struct connection){.key = "key"});
    uint64_t seed = 1;

    for (int round = 0; round < ROUNDS; round++) {
        struct buffer bytes[2 * MOST_FRAMES] = {0};
        struct span frames[2 * MOST_FRAMES];
        for (size_t i = 0; i < COUNT_OF(frames); i++) {
            add_random_bytes(&seed, &bytes[i], 80);
            bool mimic = i >= MOST_FRAMES && random_below(&seed, 4) == 0;
            frames[i] = mimic ? span_of("<IDS|MSG>") : buffer_span(&bytes[i]);
        }
        const struct message sent = {
            .route = {frames, random_below(&seed, MOST_FRAMES + 1)},
            .parent = span_of("{\"msg_id\": \"asked\"}"),
            .content = span_of("{\"n\": 1}"),
            .buffers = {frames + MOST_FRAMES, random_below(&seed, MOST_FRAMES + 1)},
        };
        struct error err;
        assert_true(session_send(&session, wire->out, "a \"type\"", sent, &err));

        AUTO(message_freep) struct message *got = NULL;
        assert_int_equal(receive(wire, &got, &err), RECEIPT_MESSAGE);
        assert_same_frames(got->route, sent.route);
        assert_same_frames(got->buffers, sent.buffers);
        assert_span(got->content, "{\"n\": 1}");
        assert_span(got->metadata, "{}");
        assert_true(scan_is(message_type(got), "a \"type\""));
        assert_true(message_answers(got, "asked"));
        for (size_t i = 0; i < COUNT_OF(bytes); i++)
            buffer_free(&bytes[i]);
    }
}

static void test_any_damage_to_the_frames_drops_the_message(void **state)
{
    struct wire *wire = *state;
    uint64_t seed = 2;
    for (int round = 0; round < ROUNDS; round++) {
        char hex[SIGNATURE_SIZE];
        struct span frames[] = {
            span_of("<IDS|MSG>"), {0},           span_of("{\"msg_type\":\"t\"}"),
            span_of("{ }"),       span_of("{}"), span_of("{\"a\":1}")};
        frames[1] = signer_sign(&wire->signer, frames + 2, hex);

        size_t count = COUNT_OF(frames);
        struct span *victim = &RANDOM_OF(&seed, frames);
        AUTO(freep) char *copy = memory_check(strndup(victim->data, victim->size));
        size_t at = random_below(&seed, victim->size);
        victim->data = copy;
        if (round % 3 == 0)
            copy[at] = (char)(copy[at] ^ (1 << random_below(&seed, 8)));
        else if (round % 3 == 1)
            victim->size = at;
        else
            *victim = frames[--count];
        send_raw(wire, frames, count);

        struct message *got = NULL;
        struct error err;
        assert_int_equal(receive(wire, &got, &err), RECEIPT_DROPPED);
        assert_null(got);
        assert_int_equal(message_receive(wire->in, &wire->signer, &got, &err), RECEIPT_NONE);
    }
}

static void test_the_signature_is_checked_before_the_json(void **state)
{
    struct wire *wire = *state;
    char hex[SIGNATURE_SIZE];
    struct span frames[] = {span_of("<IDS|MSG>"), span_of("00"), span_of("{\"msg_type\":\"t\"}"),
                            span_of("null"),      span_of("{}"), span_of("{oops")};
    AUTO(message_freep) struct message *got = NULL;
    struct error err;

    send_raw(wire, frames, COUNT_OF(frames));
    assert_int_equal(receive(wire, &got, &err), RECEIPT_DROPPED);
    assert_string_equal(err.text, "its signature is wrong");

    frames[1] = signer_sign(&wire->signer, frames + 2, hex);
    send_raw(wire, frames, COUNT_OF(frames));
    assert_int_equal(receive(wire, &got, &err), RECEIPT_DROPPED);
    assert_string_equal(err.text, "its content is not a JSON object");

    frames[5] = span_of("{}");
    frames[1] = signer_sign(&wire->signer, frames + 2, hex);
    send_raw(wire, frames, COUNT_OF(frames));
    assert_int_equal(receive(wire, &got, &err), RECEIPT_MESSAGE);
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
    return cmocka_run_group_tests(tests, wire_open, wire_close);
}
