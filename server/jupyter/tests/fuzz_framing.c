/*
 * Fuzzes the WebSocket framings. A frame that decodes must survive each encoding, with its buffers.
 */
#include "server/jupyter/framing.h"
#include "support/tests/fuzzing.h"

static void check_round_trip(const struct framed_message *original, bool is_v1)
{
    AUTO(buffer_free) struct buffer frame = {0};
    bool is_text = framing_encode(&frame, is_v1, "iopub", &original->message);
    AUTO(framed_message_free) struct framed_message again = {0};
    struct error err;
    /* The default framing nests the parts one level deeper, which may be too deep. */
    if (!framing_decode(buffer_span(&frame), is_text, is_v1, &again, &err)) {
        require(!is_v1);
        return;
    }
    const struct span_array buffers = original->message.buffers;
    require(again.message.buffers.count == buffers.count);
    for (size_t i = 0; i < buffers.count; i++)
        require(span_equals(again.message.buffers.items[i], buffers.items[i]));
}

static void fuzz(struct span input)
{
    static const struct {
        bool is_text;
        bool is_v1;
    } forms[] = {{true, false}, {false, false}, {false, true}};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        AUTO(framed_message_free) struct framed_message decoded = {0};
        struct error err;
        if (!framing_decode(input, forms[i].is_text, forms[i].is_v1, &decoded, &err))
            continue;
        check_round_trip(&decoded, false);
        check_round_trip(&decoded, true);
    }
}
