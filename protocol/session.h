/* One end of a conversation: gives each outgoing message its header and its signature. */
#pragma once

#include "protocol/connection.h"
#include "protocol/message.h"
#include "protocol/random.h"

#include <stdint.h>

#define PROTOCOL_VERSION "5.3"

enum {
    MESSAGE_ID_SIZE = UUID_SIZE + 1 + 20
};

/* Needs no release. Not for two threads at once. */
struct session {
    struct signer signer;
    char id[UUID_SIZE];
    uint64_t sent;
    char last_message_id[MESSAGE_ID_SIZE];
};

void session_init(struct session *session, const struct connection *connection);

/* Sends the message under a new header of that type. */
MUST_USE bool session_send(struct session *session, void *socket, const char *type,
                           struct message message, struct error *err);
