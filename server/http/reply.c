#include "server/http/reply.h"

#include <event2/buffer.h>

/* evhttp knows the other statuses' phrases. */
static const char *phrase_of(int status)
{
    return status == HTTP_UNPROCESSABLE       ? "Unprocessable Content"
           : status == HTTP_TOO_MANY_REQUESTS ? "Too Many Requests"
           : status == HTTP_HEADERS_TOO_LARGE ? "Request Header Fields Too Large"
                                              : NULL;
}

void http_reply(struct evhttp_request *request, int status, const char *type, struct span body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", type);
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

void http_reply_error(struct evhttp_request *request, const struct error *err)
{
    /* Never 502, which the SDKs take for a dead sandbox. */
    static const int statuses[] = {
        [ERROR_SYSTEM] = HTTP_INTERNAL,         [ERROR_MALFORMED] = HTTP_UNPROCESSABLE,
        [ERROR_INVALID] = HTTP_BADREQUEST,      [ERROR_NOT_FOUND] = HTTP_NOTFOUND,
        [ERROR_UNAVAILABLE] = HTTP_SERVUNAVAIL, [ERROR_FORBIDDEN] = HTTP_REFUSED,
        [ERROR_CONFLICT] = HTTP_CONFLICTING,    [ERROR_LIMIT] = HTTP_TOO_MANY_REQUESTS,
    };
    http_reply_text(request, statuses[err->kind], err->text);
}
