#include "gateway/proxy/failures.h"

#include "common/http/reply.h"
#include "protocol/emit.h"

#include <arpa/inet.h>

#define CONNECT_STREAM_TYPE "application/connect+json"

enum {
    CONNECT_END_STREAM_FLAG = 2
};

static void add_html_text(struct buffer *html, const char *text)
{
    for (; *text != '\0'; text++) {
        if (*text == '<' || *text == '&')
            buffer_printf(html, "&#%d;", *text);
        else
            buffer_add(html, text, 1);
    }
}

static void reply_page(struct http_request *request, const char *message, const char *sandbox_id,
                       int port)
{
    struct buffer html = {0};
    buffer_add_text(&html, "<!doctype html>\n<title>502 Bad Gateway</title>\n<h1>");
    add_html_text(&html, message);
    buffer_add_text(&html, "</h1>\n<p>Sandbox ");
    add_html_text(&html, sandbox_id);
    if (port != 0)
        buffer_printf(&html, ", port %d", port);
    buffer_add_text(&html, "</p>\n");
    http_reply_buffer(request, HTTP_STATUS_BAD_GATEWAY, "text/html; charset=utf-8", &html);
}

/* Sends a 502: a page to a browser, and JSON to any other client. `port` may be 0 for none. */
static void reply_bad_gateway(struct http_request *request, const char *message,
                              const char *sandbox_id, int port)
{
    const char *accepted = http_header(request, "Accept");
    if (accepted != NULL && strcasestr(accepted, "text/html") != NULL) {
        reply_page(request, message, sandbox_id, port);
        return;
    }
    struct buffer json = {0};
    emit_begin_object(&json);
    emit_integer_member(&json, "code", HTTP_STATUS_BAD_GATEWAY);
    emit_text_member(&json, "message", message);
    emit_text_member(&json, "sandboxId", sandbox_id);
    if (port != 0)
        emit_integer_member(&json, "port", port);
    emit_end_object(&json);
    http_reply_buffer(request, HTTP_STATUS_BAD_GATEWAY, "application/json", &json);
}

void failures_reply_not_found(struct http_request *request, const char *sandbox_id)
{
    reply_bad_gateway(request, "The sandbox was not found", sandbox_id, 0);
}

void failures_reply_paused(struct http_request *request, const char *sandbox_id)
{
    http_set_header(request, "X-Sandbox-State", "paused");
    /* The SDKs look for the words "was not found". */
    reply_bad_gateway(request,
                      "The sandbox was not found among the running ones, since it is paused",
                      sandbox_id, 0);
}

void failures_reply_port_error(struct http_request *request, const char *sandbox_id, int port,
                               const struct error *cause)
{
    struct error err = *cause;
    if (cause->kind == ERROR_NOT_FOUND)
        error_set(&err, ERROR_NOT_FOUND, "The sandbox is running but port is not open");
    else
        error_prefix(&err, "The request to port %d failed", port);
    reply_bad_gateway(request, err.text, sandbox_id, port);
}

/*
 * Appends an error of the Connect protocol. Its code is "internal", because the SDKs take
 * "unavailable", or a 503 with no code, to mean that the sandbox has ended.
 */
static void add_connect_error(struct buffer *json, const struct error *err)
{
    emit_begin_object(json);
    emit_text_member(json, "code", "internal");
    emit_text_member(json, "message", err->text);
    emit_end_object(json);
}

static void reply_to_unary_call(struct http_request *request, const struct error *err)
{
    struct buffer json = {0};
    add_connect_error(&json, err);
    int status = err->kind == ERROR_UNAVAILABLE ? HTTP_STATUS_SERVICE_UNAVAILABLE
                                                : HTTP_STATUS_INTERNAL_SERVER_ERROR;
    http_reply_buffer(request, status, "application/json", &json);
}

/* A Connect stream always has the status 200, and its last message holds the error. */
static void reply_to_streaming_call(struct http_request *request, const struct error *err)
{
    AUTO(buffer_free) struct buffer json = {0};
    emit_begin_object(&json);
    emit_key(&json, "error");
    add_connect_error(&json, err);
    emit_end_object(&json);

    struct buffer body = {0};
    buffer_add(&body, &(uint8_t){CONNECT_END_STREAM_FLAG}, 1);
    buffer_add(&body, &(uint32_t){htonl((uint32_t)json.size)}, sizeof(uint32_t));
    buffer_add(&body, json.data, json.size);
    http_reply_buffer(request, HTTP_STATUS_OK, CONNECT_STREAM_TYPE, &body);
}

void failures_reply_error(struct http_request *request, const struct error *cause)
{
    struct error err = *cause;
    error_prefix(&err, "the gateway's request to the sandbox failed");

    const char *type = http_header(request, "Content-Type");
    bool is_connect_call = text_starts_with(request->path, "/process.Process/") ||
                           text_starts_with(request->path, "/filesystem.Filesystem/");
    if (!is_connect_call)
        http_reply_json_error(request, &err);
    else if (type != NULL && strcasestr(type, CONNECT_STREAM_TYPE) == type)
        reply_to_streaming_call(request, &err);
    else
        reply_to_unary_call(request, &err);
}
