#include "common/http/reply.h"

#include "protocol/emit.h"
#include "support/memory.h"

#include <event2/buffer.h>
#include <stdarg.h>
#include <stdio.h>

/* evhttp knows the other statuses' phrases. */
static const char *phrase_of(int status)
{
    return status == HTTP_STATUS_UNPROCESSABLE_ENTITY ? "Unprocessable Content"
           : status == HTTP_STATUS_TOO_MANY_REQUESTS  ? "Too Many Requests"
           : status == HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE
               ? "Request Header Fields Too Large"
           : status == HTTP_STATUS_INSUFFICIENT_STORAGE ? "Insufficient Storage"
                                                        : NULL;
}

void http_set_header(struct evhttp_request *request, const char *name, const char *format, ...)
{
    AUTO(freep) char *value = NULL;
    va_list args;
    va_start(args, format);
    if (vasprintf(&value, format, args) < 0)
        memory_exhausted();
    va_end(args);
    evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void http_reply(struct evhttp_request *request, int status, const char *type, struct span body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", type);
    if (status == HTTP_STATUS_UNAUTHORIZED)
        evhttp_add_header(headers, "WWW-Authenticate", "Bearer");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size);
    evhttp_send_reply(request, status, phrase_of(status), NULL);
}

void http_reply_json(struct evhttp_request *request, struct span json)
{
    http_reply(request, HTTP_STATUS_OK, "application/json", json);
}

void http_reply_text(struct evhttp_request *request, int status, const char *text)
{
    http_reply(request, status, "text/plain; charset=utf-8", span_of(text));
}

static void release(const void *data, size_t size, void *memory)
{
    free(memory);
}

void http_reply_buffer(struct evhttp_request *request, int status, const char *type,
                       struct buffer *body)
{
    if (body->size > 0 && evhttp_request_get_command(request) != EVHTTP_REQ_HEAD &&
        evbuffer_add_reference(evhttp_request_get_output_buffer(request), body->data, body->size,
                               release, body->data) == 0)
        *body = (struct buffer){0};
    http_reply(request, status, type, buffer_span(body));
    buffer_free(body);
}

static int status_of(const struct error *err)
{
    static const int statuses[ERROR_KIND_COUNT] = {
        [ERROR_SYSTEM] = HTTP_STATUS_INTERNAL_SERVER_ERROR,
        [ERROR_MALFORMED] = HTTP_STATUS_UNPROCESSABLE_ENTITY,
        [ERROR_INVALID] = HTTP_STATUS_BAD_REQUEST,
        [ERROR_NOT_FOUND] = HTTP_STATUS_NOT_FOUND,
        [ERROR_UNAVAILABLE] = HTTP_STATUS_SERVICE_UNAVAILABLE,
        [ERROR_FORBIDDEN] = HTTP_STATUS_FORBIDDEN,
        [ERROR_CONFLICT] = HTTP_STATUS_CONFLICT,
        [ERROR_LIMIT] = HTTP_STATUS_TOO_MANY_REQUESTS,
        [ERROR_UNAUTHENTICATED] = HTTP_STATUS_UNAUTHORIZED,
        [ERROR_TOO_LARGE] = HTTP_STATUS_PAYLOAD_TOO_LARGE,
        [ERROR_NO_SPACE] = HTTP_STATUS_INSUFFICIENT_STORAGE,
        [ERROR_TIMEOUT] = HTTP_STATUS_GATEWAY_TIMEOUT,
        [ERROR_UNSUPPORTED] = HTTP_STATUS_NOT_IMPLEMENTED,
        [ERROR_UPSTREAM_GONE] = HTTP_STATUS_BAD_GATEWAY,
    };
    return statuses[err->kind];
}

void http_reply_error(struct evhttp_request *request, const struct error *err)
{
    http_reply_text(request, status_of(err), err->text);
}

void http_reply_json_error(struct evhttp_request *request, const struct error *err)
{
    int status = err->kind == ERROR_MALFORMED ? HTTP_STATUS_BAD_REQUEST : status_of(err);
    struct buffer json = {0};
    emit_begin_object(&json);
    emit_integer_member(&json, "code", status);
    emit_text_member(&json, "message", err->text);
    emit_end_object(&json);
    http_reply_buffer(request, status, "application/json", &json);
}
