/*
 * Sends and receives signed Jupyter messages on ZeroMQ sockets, for both the server and our
 * kernels. On the wire, a message consists of these frames:
 *
 *     routing ids..., "<IDS|MSG>", signature, header, parent header, metadata, content, buffers...
 *
 * The four JSON parts stay text; read them with scan.h. Most senders call session_send (session.h),
 * which also writes the header.
 */
#pragma once

#include "protocol/signer.h"

#include <stdatomic.h>

/* From this size on, parsing, escaping or signing text takes too long for an event loop. */
enum {
    LARGE_MESSAGE_SIZE = 128 * 1024
};

struct span_array {
    const struct span *items;
    size_t count;
};

/*
 * The parts of one message. In a message to be sent, the spans point to the caller's memory. In a
 * received message, they are valid until message_freep, and each of the four JSON parts is an
 * object that has passed scan_check.
 */
struct message {
    struct span_array route; /* the routing ids or, on iopub, the topic */
    struct span header;
    struct span parent; /* the header of the request that caused this message */
    struct span metadata;
    struct span content;
    struct span_array buffers;

    /*
     * An optional counter, with which a sender can limit its backlog. message_send adds the size of
     * the content, and ZeroMQ subtracts that size, on any thread, once it has sent or dropped the
     * content. The counter must stay valid until then.
     */
    atomic_size_t *unsent_size;
};

/* The result of message_receive. */
enum receive_result {
    RECEIVE_NONE,    /* no message was waiting */
    RECEIVE_OK,      /* a valid message was received */
    RECEIVE_DROPPED, /* an invalid message was discarded, and the error says what was wrong */
    RECEIVE_SKIPPED, /* a large execute_input, which only echoes a cell, was discarded unchecked */
};

/*
 * Receives one message without blocking, and checks its signature before parsing any JSON. After
 * RECEIVE_OK, the caller frees *message with message_freep.
 */
MUST_USE enum receive_result message_receive(void *socket, const struct signer *signer,
                                             struct message **message, struct error *err);

/* Frees a message from message_receive, and sets *message to NULL. *message may already be NULL. */
void message_freep(struct message **message);

/*
 * Signs the message and queues a copy on the socket. An empty JSON part is sent as {}. Fails rather
 * than block, if the socket cannot take the message.
 */
MUST_USE bool message_send(void *socket, const struct signer *signer, const struct message *message,
                           struct error *err);

enum message_part {
    PART_HEADER,
    PART_PARENT,
    PART_METADATA,
    PART_CONTENT,
};

/* A large message, which one thread can sign and another send. It owns its parts. Zero it first. */
struct signed_message {
    struct buffer parts[SIGNED_PARTS]; /* indexed by enum message_part */
    char signature[SIGNATURE_SIZE];
};

/* Signs the parts. An empty part becomes {}. */
void signed_message_sign(struct signed_message *message, const struct signer *signer);

/* Like message_send, but without a route, and gives the parts to ZeroMQ instead of copying them. */
MUST_USE bool signed_message_send(struct signed_message *message, void *socket, struct error *err);

/* Frees the parts that have not been sent. */
void signed_message_free(struct signed_message *message);

/* Returns the header's msg_type as a JSON string, with its quotes. Compare it with scan_is. */
struct span message_type(const struct message *message);

/* Returns true if the msg_id in the message's parent header is `request_id`. */
bool message_has_parent(const struct message *message, const char *request_id);
