#include "gateway/proxy/port_headers.h"

#include "common/http/reply.h"
#include "protocol/e2b/names.h"
#include "protocol/secret.h"

#include <fnmatch.h>

/* With these, a response would change how browsers treat the gateway's own origin. */
static const char *const origin_header_patterns[] = {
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

static bool is_origin_header(const char *name)
{
    for (const char *const *pattern = origin_header_patterns; *pattern != NULL; pattern++)
        if (fnmatch(*pattern, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* Requests. */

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
        if (!is_replaced && !http_is_hop_header(request->headers, header->name) &&
            !has_our_secret(proxy, sandbox, header))
            http_headers_add(headers, header->name, span_of(header->value));
    }
    if (is_host_masked)
        http_headers_add(headers, "X-Forwarded-Host", span_of(host));
    if (http_header(request, "X-Forwarded-Proto") == NULL)
        http_headers_add(headers, "X-Forwarded-Proto",
                         span_of(request->is_encrypted ? "https" : "http"));

    if (http_asks_for_websocket(request))
        http_add_websocket_headers(headers);
    else
        http_headers_add(headers, "Connection", span_of("close"));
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

void port_headers_copy_for_preview(struct http_request *request, const struct http_head *response)
{
    for (size_t i = 0; i < response->headers.count; i++) {
        const struct http_header *header = &response->headers.items[i];
        if (strcasecmp(header->name, "Set-Cookie") == 0) {
            AUTO(freep) char *cookie = port_headers_strip_cookie_domain(header->value);
            http_set_header(request, header->name, "%s", cookie);
        } else if (http_is_end_to_end_response_header(response, header->name)) {
            http_set_header(request, header->name, "%s", header->value);
        }
    }
    http_confirm_upgrade(request, response);
}

void port_headers_copy_for_own_origin(struct http_request *request,
                                      const struct http_head *response)
{
    for (size_t i = 0; i < response->headers.count; i++) {
        const struct http_header *header = &response->headers.items[i];
        if (http_is_end_to_end_response_header(response, header->name) &&
            !is_origin_header(header->name))
            http_set_header(request, header->name, "%s", header->value);
    }
    http_set_header(request, "Cache-Control", "no-store"); /* all sandboxes share these URLs */
    http_set_header(request, "Content-Security-Policy", "sandbox");
    http_set_header(request, "X-Content-Type-Options", "nosniff");
    http_confirm_upgrade(request, response);
}
