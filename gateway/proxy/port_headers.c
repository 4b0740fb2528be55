#include "gateway/proxy/port_headers.h"

#include "common/http/reply.h"
#include "protocol/e2b/names.h"
#include "protocol/secret.h"

#include <fnmatch.h>

/* In these lists, a name may have wildcards, and letter case does not matter. */

/* These describe one connection, or are written anew for the next one. */
static const char *const hop_headers[] = {
    "Connection", "Content-Length",    "Expect",  "Host", "Keep-Alive", "Proxy-*", "TE",
    "Trailer",    "Transfer-Encoding", "Upgrade", NULL,
};

/* With these, a response would change how browsers treat the gateway's own origin. */
static const char *const origin_headers[] = {
    "Access-Control-*",
    "Alt-Svc",
    "Cache-Control",
    "Clear-Site-Data",
    "Content-Security-Policy*",
    "NEL",
    "Report-To",
    "Service-Worker-*",
    "Set-Cookie*",
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Request-Id",
    NULL,
};

static bool is_listed(const char *const *patterns, const char *name)
{
    for (; *patterns != NULL; patterns++)
        if (fnmatch(*patterns, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool is_hop_header(const struct http_headers *headers, const char *name)
{
    return is_listed(hop_headers, name) || http_headers_have_token(headers, "Connection", name);
}

/* Requests. */

bool port_headers_ask_for_websocket(const struct http_request *request)
{
    return request->method == HTTP_METHOD_GET && request->body_length == 0 &&
           http_headers_have_token(request->headers, "Connection", "upgrade") &&
           http_headers_have_token(request->headers, "Upgrade", "websocket");
}

static bool is_token_of(const struct sandbox *sandbox, const char *value)
{
    return secret_equals(sandbox->record.access_token, value) ||
           secret_equals(sandbox->record.traffic_token, value);
}

/*
 * Returns true if the header carries the API key or a token. A program may use X-API-Key or
 * Authorization for secrets of its own, so most headers are judged by their value.
 */
static bool has_our_secret(const struct proxy *proxy, const struct sandbox *sandbox,
                           const struct http_header *header)
{
    if (strcasecmp(header->name, E2B_TRAFFIC_TOKEN_HEADER) == 0)
        return true;
    const char *space = strrchr(header->value, ' ');
    const char *last_word = space != NULL ? space + 1 : header->value; /* skips "Bearer" */
    if (secret_equals(proxy->api_key, last_word) || is_token_of(sandbox, last_word))
        return true;
    if (strcasecmp(header->name, E2B_ACCESS_TOKEN_HEADER) != 0)
        return false;
    for (const struct sandbox *other = sandbox_pool_next(proxy->pool, NULL); other != NULL;
         other = sandbox_pool_next(proxy->pool, other))
        if (is_token_of(other, last_word))
            return true;
    return false;
}

void port_headers_of_request(const struct proxy *proxy, const struct sandbox *sandbox,
                             const struct http_request *request, struct http_headers *headers)
{
    const char *host = http_header(request, "Host");
    bool is_host_masked = host != NULL && sandbox->record.spec.ports.host_mask != NULL;
    for (size_t i = 0; i < request->headers->count; i++) {
        const struct http_header *header = &request->headers->items[i];
        bool is_replaced = is_host_masked && strcasecmp(header->name, "X-Forwarded-Host") == 0;
        if (!is_replaced && !is_hop_header(request->headers, header->name) &&
            !has_our_secret(proxy, sandbox, header))
            http_headers_add(headers, header->name, span_of(header->value));
    }
    if (is_host_masked)
        http_headers_add(headers, "X-Forwarded-Host", span_of(host));
    if (http_header(request, "X-Forwarded-Proto") == NULL)
        http_headers_add(headers, "X-Forwarded-Proto",
                         span_of(request->is_encrypted ? "https" : "http"));

    if (port_headers_ask_for_websocket(request)) {
        http_headers_add(headers, "Connection", span_of("Upgrade"));
        http_headers_add(headers, "Upgrade", span_of("websocket"));
    } else {
        http_headers_add(headers, "Connection", span_of("close"));
    }
}

/* Responses. */

char *port_headers_strip_cookie_domain(const char *cookie)
{
    struct buffer kept = {0};
    const char *at = strchrnul(cookie, ';');
    buffer_add(&kept, cookie, (size_t)(at - cookie));
    while (*at != '\0') {
        const struct span name = span_trim((struct span){at + 1, strcspn(at + 1, "=;")});
        const char *end = strchrnul(at + 1, ';');
        if (name.size != strlen("Domain") || strncasecmp(name.data, "Domain", name.size) != 0)
            buffer_add(&kept, at, (size_t)(end - at));
        at = end;
    }
    return buffer_text(&kept);
}

/* The gateway's reply has a Date of its own. */
static bool is_for_client(const struct http_head *response, const char *name)
{
    return !is_hop_header(&response->headers, name) && strcasecmp(name, "Date") != 0;
}

static void confirm_upgrade(struct http_request *request, const struct http_head *response)
{
    if (response->status != HTTP_STATUS_SWITCHING_PROTOCOLS)
        return;
    http_set_header(request, "Connection", "Upgrade");
    http_set_header(request, "Upgrade", "websocket");
}

void port_headers_copy_for_preview(struct http_request *request, const struct http_head *response)
{
    for (size_t i = 0; i < response->headers.count; i++) {
        const struct http_header *header = &response->headers.items[i];
        if (strcasecmp(header->name, "Set-Cookie") == 0) {
            AUTO(freep) char *cookie = port_headers_strip_cookie_domain(header->value);
            http_set_header(request, header->name, "%s", cookie);
        } else if (is_for_client(response, header->name)) {
            http_set_header(request, header->name, "%s", header->value);
        }
    }
    confirm_upgrade(request, response);
}

void port_headers_copy_for_own_origin(struct http_request *request,
                                      const struct http_head *response)
{
    for (size_t i = 0; i < response->headers.count; i++) {
        const struct http_header *header = &response->headers.items[i];
        if (is_for_client(response, header->name) && !is_listed(origin_headers, header->name))
            http_set_header(request, header->name, "%s", header->value);
    }
    http_set_header(request, "Cache-Control", "no-store"); /* all sandboxes share these URLs */
    http_set_header(request, "Content-Security-Policy", "sandbox");
    http_set_header(request, "X-Content-Type-Options", "nosniff");
    confirm_upgrade(request, response);
}
