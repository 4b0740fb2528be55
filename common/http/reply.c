#include "common/http/reply.h"

#include "protocol/emit.h"
#include "support/memory.h"

#include <event2/buffer.h>
#include <stdarg.h>
#include <stdio.h>

/* evhttp knows the other statuses' phrases. */
static const char *phrase_of(int status)
{
    return status == HTTP_UNPROCESSABLE       ? "Unprocessable Content"
           : status == HTTP_TOO_MANY_REQUESTS ? "Too Many Requests"
           : status == HTTP_HEADERS_TOO_LARGE ? "Request Header Fields Too Large"
           : status == HTTP_NO_SPACE          ? "Insufficient Storage"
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
    if (status == HTTP_NO_TOKEN)
        evhttp_add_header(headers, "WWW-Authenticate", "Bearer");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size);
    evhttp_send_reply(request, status, phrase_of(status), NULL);
}

void http_reply_json(struct evhttp_request *request, struct span json)
{
    http_reply(request, HTTP_OK, "application/json", json);
}

void http_reply_text(struct evhttp_request *request, int status, const char *text)
{
    http_reply(request, status, "text/plain; charset=utf-8", span_of(text));
}

static void release(const void *data, size_t size, void *memory)
{
    free(memory);
}

void http_reply_taking(struct evhttp_request *request, int status, const char *type,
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
    /* 502 is for nothing else: the SDKs take it for a dead sandbox. */
    static const int statuses[ERROR_KIND_COUNT] = {
        [ERROR_SYSTEM] = HTTP_INTERNAL,
        [ERROR_MALFORMED] = HTTP_UNPROCESSABLE,
        [ERROR_INVALID] = HTTP_BADREQUEST,
        [ERROR_NOT_FOUND] = HTTP_NOTFOUND,
        [ERROR_UNAVAILABLE] = HTTP_SERVUNAVAIL,
        [ERROR_FORBIDDEN] = HTTP_REFUSED,
        [ERROR_CONFLICT] = HTTP_CONFLICTING,
        [ERROR_LIMIT] = HTTP_TOO_MANY_REQUESTS,
        [ERROR_STRANGER] = HTTP_NO_TOKEN,
        [ERROR_TOO_LARGE] = HTTP_ENTITYTOOLARGE,
        [ERROR_NO_SPACE] = HTTP_NO_SPACE,
        [ERROR_TIMEOUT] = HTTP_TOO_LATE,
        [ERROR_UNSUPPORTED] = HTTP_NOTIMPLEMENTED,
        [ERROR_GONE] = HTTP_NO_SANDBOX,
    };
    return statuses[err->kind];
}

void http_reply_error(struct evhttp_request *request, const struct error *err)
{
    http_reply_text(request, status_of(err), err->text);
}

void http_reply_json_error(struct evhttp_request *request, const struct error *err)
{
    int status = err->kind == ERROR_MALFORMED ? HTTP_BADREQUEST : status_of(err);
    struct buffer json = {0};
    buffer_printf(&json, "{\"code\":%d,\"message\":", status);
    emit_string(&json, span_of(err->text));
    buffer_add_text(&json, "}");
    http_reply_taking(request, status, "application/json", &json);
}
