#include "server/workspace/connect.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "protocol/document.h"
#include "protocol/emit.h"

#include <arpa/inet.h>

enum {
    HEAD_SIZE = 5,
    FLAG_MESSAGE = 0,
    FLAG_LAST = 2,
};

static const struct {
    const char *name;
    int status;
} codes[ERROR_KIND_COUNT] = {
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

bool connect_unframe(struct span body, struct span *message, struct error *err)
{
    if (body.size < HEAD_SIZE || body.data[0] != FLAG_MESSAGE)
        return error_set(err, ERROR_MALFORMED, "the body must be one uncompressed Connect frame");
    uint32_t size;
    memcpy(&size, body.data + 1, sizeof size);
    *message = (struct span){body.data + HEAD_SIZE, body.size - HEAD_SIZE};
    return ntohl(size) == message->size ||
           error_set(err, ERROR_MALFORMED, "the frame says %u bytes, and %zu follow", ntohl(size),
                     message->size);
}

static bool is_streaming(struct evhttp_request *request)
{
    const char *type = http_header(request, "Content-Type");
    return type != NULL && strcasestr(type, "application/connect+") == type;
}

bool connect_read(struct evhttp_request *request, struct span body, json_t **message,
                  struct error *err)
{
    if (is_streaming(request) && !connect_unframe(body, &body, err))
        return false;
    return document_parse(body.size > 0 ? body : span_of("{}"), message, err) ||
           error_wrap(err, "the message");
}

bool connect_text(const json_t *message, const char *name, const char **text, struct error *err)
{
    if (!document_optional_text(message, name, text, err))
        return false;
    *text = *text != NULL ? *text : "";
    return true;
}

bool connect_number(const json_t *message, const char *name, long most, long *number,
                    struct error *err)
{
    const json_t *value = json_object_get(message, name);
    double real = json_number_value(value);
    if ((value != NULL && !json_is_null(value) && !json_is_number(value)) || real < 0 ||
        real > (double)most || real != (double)(long)real)
        return error_set(err, ERROR_MALFORMED, "%s must be a whole number from 0 to %ld", name,
                         most);
    *number = (long)real;
    return true;
}

static void add_flagged(struct buffer *out, char flag, struct span message)
{
    uint32_t size = htonl((uint32_t)message.size);
    buffer_add(out, &flag, 1);
    buffer_add(out, &size, sizeof size);
    buffer_add(out, message.data, message.size);
}

void connect_add_frame(struct buffer *out, struct span message)
{
    add_flagged(out, FLAG_MESSAGE, message);
}

static void add_error(struct buffer *out, const struct error *err)
{
    buffer_printf(out, "{\"code\":\"%s\",\"message\":", codes[err->kind].name);
    emit_string(out, span_of(err->text));
    buffer_add_text(out, "}");
}

void connect_add_last_frame(struct buffer *out, const struct error *err)
{
    AUTO(buffer_free) struct buffer json = {0};
    buffer_add_text(&json, err != NULL ? "{\"error\":" : "{");
    if (err != NULL)
        add_error(&json, err);
    buffer_add_text(&json, "}");
    add_flagged(out, FLAG_LAST, buffer_span(&json));
}

void connect_refuse(struct evhttp_request *request, const struct error *err)
{
    struct buffer body = {0};
    add_error(&body, err);
    http_reply_buffer(request, codes[err->kind].status, "application/json", &body);
}

bool connect_refuse_stream(struct evhttp_request *request, const struct error *err)
{
    struct buffer body = {0};
    connect_add_last_frame(&body, err);
    http_reply_buffer(request, HTTP_STATUS_OK, CONNECT_STREAM_TYPE, &body);
    return true;
}
