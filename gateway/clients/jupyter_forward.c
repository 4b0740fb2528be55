/* Forwards Jupyter's requests, WebSockets included, without the API key that they carry. */
#include "common/http/reply.h"
#include "gateway/clients/internal.h"
#include "gateway/proxy/forward.h"
#include "support/memory.h"
#include "support/url.h"

static const char *const request_headers[] = {"Expect", "Sec-WebSocket-Key",
                                              "Sec-WebSocket-Version", "Sec-WebSocket-Protocol"};
static const char *const response_headers[] = {"Sec-WebSocket-Accept", "Sec-WebSocket-Protocol",
                                               "Allow"};

static void copy_response_headers(struct http_request *request, const struct http_head *response)
{
    for (size_t i = 0; i < COUNT_OF(response_headers); i++) {
        const char *value = http_headers_find(&response->headers, response_headers[i]);
        if (value != NULL)
            http_set_header(request, response_headers[i], "%s", value);
    }
    if (response->status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
        http_set_header(request, "Connection", "Upgrade");
        http_set_header(request, "Upgrade", "websocket");
    } else {
        http_set_header(request, "Content-Type", "application/json");
        http_set_header(request, "X-Content-Type-Options", "nosniff");
    }
}

/* The caller frees the target. */
static char *make_target(const struct http_request *request)
{
    const char *path = strstr(request->path, "/api");
    AUTO(freep) char *session_id = NULL;
    struct error ignored;
    if (!http_parameter(request, "session_id", &session_id, &ignored) || session_id == NULL)
        return text_copy(path);
    AUTO(freep) char *encoded = url_encode(session_id);
    return text_format("%s?session_id=%s", path, encoded);
}

void jupyter_forward(const struct proxy *proxy, const struct sandbox *sandbox,
                     struct http_request *request)
{
    AUTO(http_headers_free) struct http_headers headers = {0};
    for (size_t i = 0; i < COUNT_OF(request_headers); i++)
        if (http_header(request, request_headers[i]) != NULL)
            http_headers_add(&headers, request_headers[i],
                             span_of(http_header(request, request_headers[i])));
    bool is_upgrade = http_asks_for_websocket(request);
    if (is_upgrade)
        http_add_websocket_headers(&headers);
    AUTO(freep) char *target = make_target(request);
    const struct forward_options options = {
        .pool = proxy->pool,
        .sandbox = sandbox,
        .message = {.target = target, .headers = &headers, .may_upgrade = is_upgrade},
        .copy_response_headers = copy_response_headers,
    };
    forward_request(request, options);
}
