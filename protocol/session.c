#include "protocol/session.h"

#include "protocol/emit.h"
#include "support/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

/* Enough room to write a header with a single allocation. */
enum {
    HEADER_CAPACITY = 384
};

void session_init(struct session *session, const struct connection *connection)
{
    *session = (struct session){0};
    signer_init(&session->signer, connection->scheme, span_of(connection->key));
    random_uuid(session->id);
}

void session_write_header(struct session *session, const char *type, struct buffer *header)
{
    session->sent_count++;
    snprintf(session->last_message_id, sizeof session->last_message_id, "%s_%" PRIu64, session->id,
             session->sent_count);
    int64_t now_ns = system_unix_ns();
    const struct timespec now = {.tv_sec = now_ns / 1000000000, .tv_nsec = now_ns % 1000000000};

    buffer_reserve(header, HEADER_CAPACITY);
    emit_begin_object(header);

    /* msg_type and msg_id come first, because scan_member searches from the start. */
    emit_text_member(header, "msg_type", type);
    emit_text_member(header, "msg_id", session->last_message_id);
    emit_text_member(header, "session", session->id);
    emit_key(header, "date");
    emit_time(header, now);
    emit_text_member(header, "username", "");
    emit_text_member(header, "version", PROTOCOL_VERSION);
    emit_end_object(header);
}

bool session_send(struct session *session, void *socket, const char *type, struct message message,
                  struct error *err)
{
    AUTO(buffer_free) struct buffer header = {0};
    session_write_header(session, type, &header);
    message.header = buffer_span(&header);
    return message_send(socket, &session->signer, &message, err);
}
