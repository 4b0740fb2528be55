/*
 * Jupyter messages on ZeroMQ sockets. On the wire, a message is these frames:
 *
 *     routing ids..., "<IDS|MSG>", signature, header, parent header, metadata, content, buffers...
 */
#pragma once

#include "protocol/signer.h"

#include <stdatomic.h>

struct span_array {
    const struct span *items;
    size_t count;
};

/*
 * A view of one message.
 * In a received one, the four JSON parts are objects that passed scan_check.
 */
struct message {
    struct span_array route;
    struct span header;
    struct span parent;
    struct span metadata;
    struct span content;
    struct span_array buffers;

    /* For sending; may be NULL. Counts the content until it has left, and must last that long. */
    atomic_size_t *unsent_size;
};

enum receipt {
    RECEIPT_NONE, /* nothing is waiting */
    RECEIPT_MESSAGE,
    RECEIPT_DROPPED, /* a bad message was consumed, and the error says what was wrong */
};

/* Never blocks. Checks the signature before it parses anything. The caller frees *message. */
MUST_USE enum receipt message_receive(void *socket, const struct signer *signer,
                                      struct message **message, struct error *err);

/* Only for what message_receive gave. Takes NULL too, and leaves NULL. */
void message_freep(struct message **message);

/* Never blocks, and copies what it sends. An absent JSON part is sent as {}. */
MUST_USE bool message_send(void *socket, const struct signer *signer, const struct message *message,
                           struct error *err);

/* The header's msg_type, as a JSON string. */
struct span message_type(const struct message *message);

/* Whether the message answers the request with this msg_id. */
bool message_answers(const struct message *message, const char *request_id);
