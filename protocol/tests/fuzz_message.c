/*
 * Fuzzes the parsing of message frames, with signing off. Each line of the input is a frame, and
 * the line "|" stands for the delimiter.
 */
#include "protocol/message.h"
#include "protocol/scan.h"
#include "support/tests/fuzzing.h"

#include <zmq.h>

static void fuzz(struct span input)
{
    static void *sender;
    static void *receiver;
    if (sender == NULL) {
        void *context = zmq_ctx_new();
        sender = zmq_socket(context, ZMQ_PAIR);
        receiver = zmq_socket(context, ZMQ_PAIR);
        require(zmq_bind(receiver, "inproc://a") == 0 && zmq_connect(sender, "inproc://a") == 0);
    }
    AUTO(list_free) struct list frames = fuzz_lines(input, 1);
    for (size_t i = 0; i < frames.count; i++) {
        const char *frame = strcmp(frames.items[i], "|") == 0 ? "<IDS|MSG>" : frames.items[i];
        zmq_send(sender, frame, strlen(frame), i + 1 < frames.count ? ZMQ_SNDMORE : 0);
    }

    struct signer signer;
    signer_init(&signer, SIGNATURE_SHA256, span_of(""));
    AUTO(message_freep) struct message *message = NULL;
    struct error err;
    enum receive_result result = message_receive(receiver, &signer, &message, &err);
    require(result != RECEIVE_NONE);
    if (result == RECEIVE_OK)
        require(scan_type(message->content) == SCAN_OBJECT &&
                (!message_has_parent(message, "id") || scan_type(message->parent) == SCAN_OBJECT));
}
