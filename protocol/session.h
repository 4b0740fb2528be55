/*
 * A Jupyter session: the identity of one end of a connection, whether client or kernel. The session
 * gives each outgoing message a header, with a unique msg_id, and a signature.
 */
#pragma once

#include "protocol/connection.h"
#include "protocol/message.h"
#include "protocol/random.h"

#include <stdint.h>

/* The version of the Jupyter messaging protocol that we speak. */
#define PROTOCOL_VERSION "5.3"

/* A msg_id is the session's id, "_", and a counter of up to 20 digits. The size includes a NUL. */
enum {
    MESSAGE_ID_SIZE = UUID_SIZE + 1 + 20
};

/* A session holds nothing that needs freeing. Only one thread at a time may send with it. */
struct session {
    struct signer signer;
    char id[UUID_SIZE];
    uint64_t sent_count;
    char last_message_id[MESSAGE_ID_SIZE]; /* the msg_id of the latest session_send */
};

/* Starts a session with a random id, which signs with the connection's key and scheme. */
void session_init(struct session *session, const struct connection *connection);

/* Writes the header of a new message, and sets last_message_id. session_send does this itself. */
void session_write_header(struct session *session, const char *type, struct buffer *header);

/*
 * Sends `message` on the ZeroMQ socket, under a new header whose msg_type is `type`. Fails rather
 * than block, if the socket cannot take the message.
 */
MUST_USE bool session_send(struct session *session, void *socket, const char *type,
                           struct message message, struct error *err);
