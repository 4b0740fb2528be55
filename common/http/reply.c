#include "common/http/reply.h"

#include "common/http/connection.h"
#include "protocol/emit.h"
#include "support/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    /* A file is sent in slices, one in each turn of the loop, so that others are served between. */
    FILE_SLICE_SIZE = 2 * 1024 * 1024,
    MAX_FILE_SLICES = 4096, /* each takes some memory, so a huge file has larger slices */
};

void http_set_header(struct http_request *request, const char *name, const char *format, ...)
{
    AUTO(freep) char *value = NULL;
    va_list args;
    va_start(args, format);
    if (vasprintf(&value, format, args) < 0)
        memory_exhausted();
    va_end(args);
    http_headers_add(&server_request_of(request)->reply_headers, name, span_of(value));
}

/* Writes the head. Returns the buffer to add the body to, or NULL if no body is to be sent. */
static struct evbuffer *start_reply(struct http_request *view, int status, const char *type,
                                    int64_t body_length)
{
    struct server_request *request = server_request_of(view);
    http_set_header(view, "Content-Type", "%s", type);
    if (status == HTTP_STATUS_UNAUTHORIZED)
        http_set_header(view, "WWW-Authenticate", "Bearer");
    http_set_header(view, "X-Content-Type-Options", "nosniff");
    if (connection_start_reply(request, status, body_length) == FRAMING_NO_BODY || body_length == 0)
        return NULL;
    return connection_transport(request->connection)->output;
}

void http_reply(struct http_request *request, int status, const char *type, struct span body)
{
    struct evbuffer *output = start_reply(request, status, type, (int64_t)body.size);
    if (output != NULL)
        evbuffer_add(output, body.data, body.size);
    connection_end_reply(server_request_of(request));
}

static void free_sent_memory(const void *data, size_t size, void *memory)
{
    free(memory);
}

void http_reply_buffer(struct http_request *request, int status, const char *type,
                       struct buffer *body)
{
    struct evbuffer *output = start_reply(request, status, type, (int64_t)body->size);
    if (output == NULL)
        buffer_free(body);
    else if (evbuffer_add_reference(output, body->data, body->size, free_sent_memory, body->data) <
             0)
        memory_exhausted();
    *body = (struct buffer){0};
    connection_end_reply(server_request_of(request));
}

static void add_file(struct evbuffer *output, int fd, off_t start, off_t end)
{
    struct evbuffer_file_segment *file =
        memory_check(evbuffer_file_segment_new(fd, 0, end, EVBUF_FS_CLOSE_ON_FREE));
    off_t slice_size = MAX((end - start) / MAX_FILE_SLICES, FILE_SLICE_SIZE);
    for (off_t at = start; at < end; at += slice_size)
        evbuffer_add_file_segment(output, file, at, MIN(end - at, slice_size));
    evbuffer_file_segment_free(file);
}

void http_reply_file(struct http_request *request, int status, const char *type, int fd,
                     off_t start, off_t end)
{
    struct evbuffer *output = start_reply(request, status, type, end - start);
    if (output != NULL)
        add_file(output, fd, start, end);
    else
        close(fd);
    connection_end_reply(server_request_of(request));
}

void http_reply_json(struct http_request *request, struct span json)
{
    http_reply(request, HTTP_STATUS_OK, "application/json", json);
}

void http_reply_text(struct http_request *request, int status, const char *text)
{
    http_reply(request, status, "text/plain; charset=utf-8", span_of(text));
}

void http_reply_no_content(struct http_request *request)
{
    connection_start_reply(server_request_of(request), HTTP_STATUS_NO_CONTENT, 0);
    connection_end_reply(server_request_of(request));
}

int http_status_of_error(const struct error *err)
{
    static const int statuses[ERROR_KIND_COUNT] = {
        [ERROR_SYSTEM] = HTTP_STATUS_INTERNAL_SERVER_ERROR,
        [ERROR_MALFORMED] = HTTP_STATUS_UNPROCESSABLE_ENTITY,
        [ERROR_INVALID] = HTTP_STATUS_BAD_REQUEST,
        [ERROR_NOT_FOUND] = HTTP_STATUS_NOT_FOUND,
        [ERROR_UNAVAILABLE] = HTTP_STATUS_SERVICE_UNAVAILABLE,
        [ERROR_FORBIDDEN] = HTTP_STATUS_FORBIDDEN,
        [ERROR_GONE] = HTTP_STATUS_GONE,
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

void http_reply_error(struct http_request *request, const struct error *err)
{
    http_reply_text(request, http_status_of_error(err), err->text);
}

void http_reply_json_error(struct http_request *request, const struct error *err)
{
    int status = err->kind == ERROR_MALFORMED ? HTTP_STATUS_BAD_REQUEST : http_status_of_error(err);
    struct buffer json = {0};
    emit_begin_object(&json);
    emit_integer_member(&json, "code", status);
    emit_text_member(&json, "message", err->text);
    emit_end_object(&json);
    http_reply_buffer(request, status, "application/json", &json);
}

void http_reply_client_left(struct http_request *request)
{
    struct error err;
    error_set(&err, ERROR_INVALID, "the client closed its side of the connection before the reply");
    http_reply_json_error(request, &err);
}
