#include "protocol/session.h"

#include "protocol/emit.h"
#include "support/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

void session_init(struct session *session, const struct connection *connection)
{
    *session = (struct session){0};
    signer_init(&session->signer, connection->scheme, span_of(connection->key));
    random_uuid(session->id);
}

static void write_header(const struct session *session, const char *type, struct buffer *header)
{
    int64_t now_us = system_unix_ns() / 1000;
    time_t seconds = now_us / 1000000;
    struct tm utc;
    char date[32];
    strftime(date, sizeof date, "%FT%T", gmtime_r(&seconds, &utc));

    /* The two members that readers look for come first. */
    buffer_add_text(header, "{\"msg_type\":");
    emit_string(header, span_of(type));
    buffer_printf(header, ",\"msg_id\":\"%s\"", session->last_message_id);
    buffer_printf(header, ",\"session\":\"%s\",\"date\":\"%s.%06dZ\"", session->id, date,
                  (int)(now_us % 1000000));
    buffer_add_text(header, ",\"username\":\"\",\"version\":\"" PROTOCOL_VERSION "\"}");
}

bool session_send(struct session *session, void *socket, const char *type, struct message message,
                  struct error *err)
{
    snprintf(session->last_message_id, sizeof session->last_message_id, "%s_%" PRIu64, session->id,
             ++session->sent);
    AUTO(buffer_free) struct buffer header = {0};
    write_header(session, type, &header);
    message.header = buffer_span(&header);
    return message_send(socket, &session->signer, &message, err);
}
