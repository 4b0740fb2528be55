#include "server/workspace/connect.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "protocol/document.h"
#include "protocol/emit.h"

#include <arpa/inet.h>

enum {
    FLAGS_MESSAGE = 0,
    FLAGS_END_STREAM = 2,
};

/* The Connect error code for each kind of error, and the HTTP status that a unary call gets. */
static const struct {
    const char *name;
    int status;
} error_codes[ERROR_KIND_COUNT] = {
    [ERROR_SYSTEM] = {"internal", HTTP_STATUS_INTERNAL_SERVER_ERROR},
    [ERROR_MALFORMED] = {"invalid_argument", HTTP_STATUS_BAD_REQUEST},
    [ERROR_INVALID] = {"invalid_argument", HTTP_STATUS_BAD_REQUEST},
    [ERROR_NOT_FOUND] = {"not_found", HTTP_STATUS_NOT_FOUND},
    [ERROR_UNAVAILABLE] = {"unavailable", HTTP_STATUS_SERVICE_UNAVAILABLE},
    [ERROR_FORBIDDEN] = {"permission_denied", HTTP_STATUS_FORBIDDEN},
    [ERROR_CONFLICT] = {"already_exists", HTTP_STATUS_CONFLICT},
    [ERROR_LIMIT] = {"resource_exhausted", HTTP_STATUS_TOO_MANY_REQUESTS},
    [ERROR_UNAUTHENTICATED] = {"unauthenticated", HTTP_STATUS_UNAUTHORIZED},
    [ERROR_TOO_LARGE] = {"invalid_argument", HTTP_STATUS_PAYLOAD_TOO_LARGE},
    [ERROR_NO_SPACE] = {"internal", HTTP_STATUS_INTERNAL_SERVER_ERROR},
    [ERROR_TIMEOUT] = {"deadline_exceeded", HTTP_STATUS_GATEWAY_TIMEOUT},
    [ERROR_UNSUPPORTED] = {"unimplemented", HTTP_STATUS_NOT_IMPLEMENTED},
    [ERROR_UPSTREAM_GONE] = {"unavailable", HTTP_STATUS_BAD_GATEWAY},
};

size_t connect_frame_size(const char *header)
{
    uint32_t size;
    memcpy(&size, header + 1, sizeof size);
    return CONNECT_FRAME_HEADER_SIZE + (size_t)ntohl(size);
}

bool connect_parse_frame(struct span body, struct span *message, struct error *err)
{
    if (body.size < CONNECT_FRAME_HEADER_SIZE || body.data[0] != FLAGS_MESSAGE)
        return error_set(err, ERROR_MALFORMED, "the body must be one uncompressed Connect frame");
    size_t size = connect_frame_size(body.data) - CONNECT_FRAME_HEADER_SIZE;
    *message =
        (struct span){body.data + CONNECT_FRAME_HEADER_SIZE, body.size - CONNECT_FRAME_HEADER_SIZE};
    if (size != message->size)
        return error_set(err, ERROR_MALFORMED, "the frame says %zu bytes, and %zu follow", size,
                         message->size);
    return true;
}

static bool is_streaming(struct http_request *request)
{
    const char *type = http_header(request, "Content-Type");
    return type != NULL && strcasestr(type, "application/connect+") == type;
}

bool connect_read_message(struct http_request *request, struct span body, json_t **message,
                          struct error *err)
{
    if (is_streaming(request) && !connect_parse_frame(body, &body, err))
        return false;
    if (!document_parse(body.size > 0 ? body : span_of("{}"), message, err))
        return error_wrap(err, "the message");
    return true;
}

bool connect_get_text(const json_t *message, const char *name, const char **text, struct error *err)
{
    if (!document_optional_text(message, name, text, err))
        return false;
    if (*text == NULL)
        *text = "";
    return true;
}

bool connect_get_number(const json_t *message, const char *name, long max, long *number,
                        struct error *err)
{
    const json_t *value = json_object_get(message, name);
    bool has_valid_type = value == NULL || json_is_null(value) || json_is_number(value);
    double real = json_number_value(value);
    if (!has_valid_type || real < 0 || real > (double)max || real != (double)(long)real)
        return error_set(err, ERROR_MALFORMED, "%s must be a whole number from 0 to %ld", name,
                         max);
    *number = (long)real;
    return true;
}

static void add_frame(struct buffer *out, char flags, struct span message)
{
    uint32_t size = htonl((uint32_t)message.size);
    buffer_add(out, &flags, 1);
    buffer_add(out, &size, sizeof size);
    buffer_add(out, message.data, message.size);
}

void connect_add_frame(struct buffer *out, struct span message)
{
    add_frame(out, FLAGS_MESSAGE, message);
}

static void emit_error(struct buffer *json, const struct error *err)
{
    emit_begin_object(json);
    emit_text_member(json, "code", error_codes[err->kind].name);
    emit_text_member(json, "message", err->text);
    emit_end_object(json);
}

void connect_add_end_frame(struct buffer *out, const struct error *err)
{
    AUTO(buffer_free) struct buffer json = {0};
    emit_begin_object(&json);
    if (err != NULL) {
        emit_key(&json, "error");
        emit_error(&json, err);
    }
    emit_end_object(&json);
    add_frame(out, FLAGS_END_STREAM, buffer_span(&json));
}

void connect_reply_error(struct http_request *request, const struct error *err)
{
    struct buffer body = {0};
    emit_error(&body, err);
    http_reply_buffer(request, error_codes[err->kind].status, "application/json", &body);
}

void connect_reply_stream_error(struct http_request *request, const struct error *err)
{
    struct buffer body = {0};
    connect_add_end_frame(&body, err);
    http_reply_buffer(request, HTTP_STATUS_OK, CONNECT_STREAM_CONTENT_TYPE, &body);
}
