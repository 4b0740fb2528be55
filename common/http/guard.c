#include "common/http/guard.h"

#include "common/http/reply.h"
#include "protocol/secret.h"
#include "support/buffer.h"
#include "support/memory.h"
#include "support/url.h"

#include <arpa/inet.h>

/* Stops DNS rebinding: a page could point its own name at 127.0.0.1, and so share our origin. */
bool guard_allows_host(const struct guard *guard, const char *host)
{
    if (guard->only_host == NULL || host == NULL)
        return true;
    AUTO(freep) char *name = url_host_name(host);
    struct in_addr v4;
    struct in6_addr v6;
    return url_is_in_domain(name, "localhost") || strcmp(name, guard->only_host) == 0 ||
           (guard->domain != NULL && url_is_in_domain(name, guard->domain)) ||
           (inet_pton(AF_INET, name, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, name, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

bool guard_check_host(const struct guard *guard, const struct http_request *request,
                      struct error *err)
{
    const char *host = http_header(request, "Host");
    if (guard_allows_host(guard, host))
        return true;
    return error_set(
        err, ERROR_FORBIDDEN, "Host %.200s is not a name for loopback; use localhost, or %s", host,
        guard->domain != NULL ? "give the gateway that name with --domain"
                              : "start the server with --no-auth if a proxy checks requests");
}

static bool lists_origin(const struct guard *guard, const char *origin)
{
    for (size_t i = 0; i < guard->origins->count; i++)
        if (strcmp(guard->origins->items[i], "*") == 0 ||
            strcasecmp(guard->origins->items[i], origin) == 0)
            return true;
    return false;
}

static void allow_preflight(struct http_request *request)
{
    const char *headers = http_header(request, "Access-Control-Request-Headers");
    if (headers != NULL)
        http_set_header(request, "Access-Control-Allow-Headers", "%s", headers);
    http_set_header(request, "Access-Control-Allow-Methods", "GET, POST, PATCH, DELETE");
    http_set_header(request, "Access-Control-Allow-Private-Network", "true");
    http_set_header(request, "Access-Control-Max-Age", "600");
}

bool guard_check_origin(const struct guard *guard, struct http_request *request, bool *is_preflight,
                        struct error *err)
{
    const char *origin = http_header(request, "Origin");
    *is_preflight = false;
    if (origin == NULL)
        return true;
    if (!lists_origin(guard, origin)) {
        if (guard->trusts_proxy)
            return true;
        return error_set(err, ERROR_FORBIDDEN,
                         "Origin %.200s may not run code here; --allow-origin lists those that may",
                         origin);
    }

    http_set_header(request, "Access-Control-Allow-Origin", "%s", origin);
    http_set_header(request, "Access-Control-Expose-Headers", "%s", guard->exposed_headers);
    http_set_header(request, "Vary", "Origin");
    *is_preflight = request->method == HTTP_METHOD_OPTIONS;
    if (*is_preflight)
        allow_preflight(request);
    return true;
}

/*
 * Moves *path past /t/ and the token, and returns true if that is the right token. A token in
 * base64 may hold slashes, so each slash is tried as its end.
 */
static bool strip_token_prefix(const struct guard *guard, const char **path)
{
    enum {
        MOST_SEGMENTS = 16
    };
    if (!text_starts_with(*path, "/t/"))
        return false;
    const char *start = *path + strlen("/t/");
    const char *end = strchrnul(start, '/');
    *path = end;
    for (int i = 0; i < MOST_SEGMENTS; i++, end = strchrnul(end + 1, '/')) {
        AUTO(buffer_free) struct buffer given = {0};
        url_decode((struct span){start, (size_t)(end - start)}, &given);
        if (secret_equals_span(guard->token, buffer_span(&given))) {
            *path = end;
            return true;
        }
        if (*end == '\0')
            break;
    }
    return false;
}

bool guard_check_token(const struct guard *guard, const struct http_headers *headers,
                       const char **path)
{
    static const char scheme[] = "Bearer ";
    if (guard->token == NULL)
        return true;
    if (strip_token_prefix(guard, path))
        return true;
    if (secret_equals(guard->token, http_headers_find(headers, guard->token_header)))
        return true;
    const char *bearer = http_headers_find(headers, "Authorization");
    return bearer != NULL && strncasecmp(bearer, scheme, strlen(scheme)) == 0 &&
           secret_equals_span(guard->token, span_trim(span_of(bearer + strlen(scheme))));
}
