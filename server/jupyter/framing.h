/*
 * The two forms that a Jupyter message has on a WebSocket. The default one is a JSON text, or with
 * buffers a table of 32-bit offsets and then that text and the buffers. The form of
 * FRAMING_V1_PROTOCOL is a table of 64-bit offsets, and then the channel, the four JSON parts and
 * the buffers.
 */
#pragma once

#include "protocol/message.h"

#define FRAMING_V1_PROTOCOL "v1.kernel.websocket.jupyter.org"

/* A decoded message. Its spans point into the frame. A zeroed struct is safe to free. */
struct framed_message {
    char channel[sizeof "control"]; /* "" if it is too long to be a known one */
    struct message message; /* its four JSON parts are objects that have passed scan_check */
    struct span *parts;     /* holds message.buffers */
};

/* Fails unless the frame is well formed, and its header has the strings msg_id and msg_type. */
MUST_USE bool framing_decode(struct span frame, bool is_text, bool is_v1,
                             struct framed_message *decoded, struct error *err);

void framed_message_free(struct framed_message *decoded);

/* Appends a message's frame. An empty JSON part becomes {}. Returns true if it is a text frame. */
bool framing_encode(struct buffer *out, bool is_v1, const char *channel,
                    const struct message *message);
