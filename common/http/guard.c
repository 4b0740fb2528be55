#include "common/http/guard.h"

#include "protocol/secret.h"
#include "support/buffer.h"
#include "support/memory.h"

#include <arpa/inet.h>

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* A page can point a name of its own at 127.0.0.1, and is then of the same origin as we are. */
bool guard_allows_host(const struct guard *guard, const char *host)
{
    if (guard->only_host == NULL || host == NULL)
        return true;
    AUTO(freep) char *folded = text_normalize(host);
    char *name = folded + (folded[0] == '[');
    name[strcspn(name, folded[0] == '[' ? "]" : ":")] = '\0';
    if (ends_with(name, "."))
        name[strlen(name) - 1] = '\0';

    struct in_addr v4;
    struct in6_addr v6;
    return strcmp(name, "localhost") == 0 || ends_with(name, ".localhost") ||
           strcmp(name, guard->only_host) == 0 ||
           (inet_pton(AF_INET, name, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, name, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

static bool lists_origin(const struct guard *guard, const char *origin)
{
    for (size_t i = 0; i < guard->origins->count; i++)
        if (strcmp(guard->origins->items[i], "*") == 0 ||
            strcasecmp(guard->origins->items[i], origin) == 0)
            return true;
    return false;
}

static void allow_preflight(const struct evkeyvalq *asked, struct evkeyvalq *answer)
{
    const char *headers = evhttp_find_header(asked, "Access-Control-Request-Headers");
    if (headers != NULL)
        evhttp_add_header(answer, "Access-Control-Allow-Headers", headers);
    evhttp_add_header(answer, "Access-Control-Allow-Methods", "GET, POST, DELETE");
    evhttp_add_header(answer, "Access-Control-Allow-Private-Network", "true");
    evhttp_add_header(answer, "Access-Control-Max-Age", "600");
}

bool guard_check_origin(const struct guard *guard, struct evhttp_request *request,
                        bool *is_preflight, struct error *err)
{
    const struct evkeyvalq *asked = evhttp_request_get_input_headers(request);
    const char *host = evhttp_find_header(asked, "Host");
    const char *origin = evhttp_find_header(asked, "Origin");
    *is_preflight = false;
    if (!guard_allows_host(guard, host))
        return error_set(err, ERROR_FORBIDDEN,
                         "Host %.200s is not a name for loopback; use localhost, or start the "
                         "server with --no-auth if a proxy checks requests",
                         host);
    if (origin == NULL)
        return true;
    if (!lists_origin(guard, origin))
        return guard->trusts_proxy ||
               error_set(err, ERROR_FORBIDDEN,
                         "Origin %.200s may not run code here; --allow-origin lists those that may",
                         origin);

    struct evkeyvalq *answer = evhttp_request_get_output_headers(request);
    evhttp_add_header(answer, "Access-Control-Allow-Origin", origin);
    evhttp_add_header(answer, "Access-Control-Expose-Headers", guard->exposed_headers);
    evhttp_add_header(answer, "Vary", "Origin");
    *is_preflight = evhttp_request_get_command(request) == EVHTTP_REQ_OPTIONS;
    if (*is_preflight)
        allow_preflight(asked, answer);
    return true;
}

/* A token in base64 may hold slashes, so each of them is tried as its end. */
static bool strip_prefix(const struct guard *guard, const char **path)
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
        AUTO(freep) char *encoded = memory_check(strndup(start, (size_t)(end - start)));
        size_t size;
        AUTO(freep) char *given = memory_check(evhttp_uridecode(encoded, 0, &size));
        if (secret_equals_span(guard->token, (struct span){given, size})) {
            *path = end;
            return true;
        }
        if (*end == '\0')
            break;
    }
    return false;
}

bool guard_check_token(const struct guard *guard, const struct evkeyvalq *headers,
                       const char **path)
{
    static const char scheme[] = "Bearer ";
    if (guard->token == NULL)
        return true;
    const char *plain = evhttp_find_header(headers, guard->token_header);
    const char *bearer = evhttp_find_header(headers, "Authorization");
    return strip_prefix(guard, path) || secret_equals(guard->token, plain) ||
           (bearer != NULL && strncasecmp(bearer, scheme, strlen(scheme)) == 0 &&
            secret_equals_span(guard->token, span_trim(span_of(bearer + strlen(scheme)))));
}
