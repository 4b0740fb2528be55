#include "server/workspace/connect.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "protocol/document.h"
#include "protocol/emit.h"
#include "support/memory.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <sodium.h>

enum {
    FLAGS_MESSAGE = 0,
    FLAGS_COMPRESSED = 1,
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
    [ERROR_GONE] = {"not_found", HTTP_STATUS_NOT_FOUND},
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
    if (body.size >= CONNECT_FRAME_HEADER_SIZE && body.data[0] == FLAGS_COMPRESSED)
        return error_set(err, ERROR_UNSUPPORTED, "compressed frames are not supported");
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

/* Checking the head. */

/* Returns true if the request's Content-Type, without its parameters, is `type`. */
static bool has_content_type(const struct http_request *request, const char *type)
{
    const char *given = http_header(request, "Content-Type");
    if (given == NULL)
        given = "";
    size_t size = strcspn(given, "; \t");
    return size == strlen(type) && strncasecmp(given, type, size) == 0;
}

static bool has_json_codec(const struct http_request *request)
{
    /* Only the first two name a codec. Clients such as curl and fetch send the rest by default. */
    static const char *const types[] = {
        "application/json",
        CONNECT_STREAM_CONTENT_TYPE,
        "application/x-www-form-urlencoded",
        "application/octet-stream",
        "text/plain",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (has_content_type(request, types[i]))
            return true;
    return false;
}

bool connect_check_head(void *unused, struct http_request *request, struct error *err)
{
    static const char *const headers[] = {"Content-Encoding", "Connect-Content-Encoding"};
    if (!has_json_codec(request))
        return error_set(err, ERROR_UNSUPPORTED,
                         "Content-Type must be application/json or " CONNECT_STREAM_CONTENT_TYPE);
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        const char *encoding = http_header(request, headers[i]);
        if (encoding != NULL && encoding[0] != '\0' && strcasecmp(encoding, "identity") != 0)
            return error_set(err, ERROR_UNSUPPORTED,
                             "this %s is not supported; the supported encoding is identity",
                             headers[i]);
    }
    return true;
}

/* Reading a message. */

bool connect_parse_message(struct span text, json_t **message, struct error *err)
{
    if (!document_parse(text.size > 0 ? text : span_of("{}"), message, err))
        return error_wrap(err, "the message");
    return true;
}

bool connect_read_message(struct http_request *request, json_t **message, struct error *err)
{
    struct span text = request->body;
    if (has_content_type(request, CONNECT_STREAM_CONTENT_TYPE) &&
        !connect_parse_frame(request->body, &text, err))
        return false;
    return connect_parse_message(text, message, err);
}

json_t *connect_get(const json_t *message, const char *name)
{
    json_t *value = json_object_get(message, name);
    if (value == NULL) {
        AUTO(buffer_free) struct buffer snake_case = {0};
        for (const char *c = name; *c != '\0'; c++)
            buffer_printf(&snake_case, "%s%c", isupper(*c) ? "_" : "", tolower(*c));
        value = json_object_get(message, buffer_text(&snake_case));
    }
    return json_is_null(value) ? NULL : value;
}

bool connect_get_text(const json_t *message, const char *name, const char **text, struct error *err)
{
    const json_t *value = connect_get(message, name);
    *text = value != NULL ? document_text(value) : "";
    if (*text == NULL)
        return error_set(err, ERROR_MALFORMED, "%s must be a string%s", name,
                         json_is_string(value) ? " without NUL" : "");
    return true;
}

bool connect_get_number(const json_t *message, const char *name, long max, long *number,
                        struct error *err)
{
    const json_t *value = connect_get(message, name);
    json_auto_t *unquoted = NULL;
    if (json_is_string(value))
        unquoted = json_loadb(json_string_value(value), json_string_length(value),
                              JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    if (unquoted != NULL)
        value = unquoted;

    bool has_valid_type = value == NULL || json_is_number(value);
    double real = json_number_value(value);
    if (!has_valid_type || real < 0 || real > (double)max || real != (double)(long)real)
        return error_set(err, ERROR_MALFORMED, "%s must be a whole number from 0 to %ld", name,
                         max);
    *number = (long)real;
    return true;
}

bool connect_get_bytes(const json_t *message, const char *name, struct buffer *bytes,
                       struct error *err)
{
    const char *encoded;
    if (!connect_get_text(message, name, &encoded, err))
        return false;
    bool is_padded = strchr(encoded, '=') != NULL;
    int variant;
    if (strpbrk(encoded, "-_") != NULL)
        variant =
            is_padded ? sodium_base64_VARIANT_URLSAFE : sodium_base64_VARIANT_URLSAFE_NO_PADDING;
    else
        variant =
            is_padded ? sodium_base64_VARIANT_ORIGINAL : sodium_base64_VARIANT_ORIGINAL_NO_PADDING;

    size_t size = strlen(encoded);
    unsigned char *room = (unsigned char *)buffer_reserve(bytes, size + 1);
    if (sodium_base642bin(room, size, encoded, size, NULL, &size, NULL, variant) < 0)
        return error_set(err, ERROR_MALFORMED, "%s must be in base64", name);
    bytes->size += size;
    return true;
}

/* Replying. */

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

static void reply_error_as(struct http_request *request, int status, const struct error *err)
{
    struct buffer body = {0};
    emit_error(&body, err);
    http_reply_buffer(request, status, "application/json", &body);
}

void connect_reply_error(struct http_request *request, const struct error *err)
{
    reply_error_as(request, error_codes[err->kind].status, err);
}

void connect_reply_stream_error(struct http_request *request, const struct error *err)
{
    struct buffer body = {0};
    connect_add_end_frame(&body, err);
    http_reply_buffer(request, HTTP_STATUS_OK, CONNECT_STREAM_CONTENT_TYPE, &body);
}

void connect_refuse(struct http_request *request, const struct error *err)
{
    if (err->kind != ERROR_UNSUPPORTED) {
        connect_reply_error(request, err);
    } else if (!has_json_codec(request)) {
        http_set_header(request, "Accept-Post", "application/json, " CONNECT_STREAM_CONTENT_TYPE);
        reply_error_as(request, HTTP_STATUS_UNSUPPORTED_MEDIA_TYPE, err);
    } else if (has_content_type(request, CONNECT_STREAM_CONTENT_TYPE)) {
        http_set_header(request, "Connect-Accept-Encoding", "identity");
        connect_reply_stream_error(request, err);
    } else {
        http_set_header(request, "Accept-Encoding", "identity");
        connect_reply_error(request, err);
    }
}
