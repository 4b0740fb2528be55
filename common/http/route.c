#include "common/http/route.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "support/memory.h"

#include <assert.h>

static const char placeholder[] = "{id}";

void router_add(struct router *router, const struct http_api *api, void *arg)
{
    assert(router->count < ROUTER_MAX_APIS);
    router->entries[router->count].api = api;
    router->entries[router->count++].arg = arg;
}

bool route_fits(const char *pattern, const char *path, struct span *id)
{
    *id = (struct span){0};
    while (*pattern != '\0') {
        if (text_starts_with(pattern, placeholder)) {
            *id = (struct span){path, strcspn(path, "/")};
            if (id->size == 0)
                return false;
            pattern += strlen(placeholder);
            path += id->size;
        } else if (*pattern == '*') {
            return true;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return path[0] == '\0' || strcmp(path, "/") == 0;
}

/* An id with an encoded NUL stays encoded, so that it cannot pass for a shorter one. */
static char *decode_id(struct span id)
{
    if (id.data == NULL)
        return NULL;
    AUTO(freep) char *encoded = memory_check(strndup(id.data, id.size));
    return strstr(encoded, "%00") ? text_copy(encoded)
                                  : memory_check(evhttp_uridecode(encoded, 0, NULL));
}

struct route_match router_match(const struct router *router, struct evhttp_request *request,
                                const char *path)
{
    enum evhttp_cmd_type method = evhttp_request_get_command(request);
    method = method == EVHTTP_REQ_HEAD ? EVHTTP_REQ_GET : method;

    struct route_match match = {0};
    struct span matched_id = {0};
    for (size_t i = 0; i < router->count; i++) {
        const struct http_api *api = router->entries[i].api;
        bool is_claimed = api->claims != NULL && api->claims(request);
        if (match.route != NULL && !is_claimed)
            continue;
        for (const struct http_route *route = api->routes; route->path; route++) {
            struct span id;
            if ((route->method & method) != 0 && route_fits(route->path, path, &id)) {
                match = (struct route_match){api, route, router->entries[i].arg, NULL};
                matched_id = id;
                break;
            }
        }
    }
    match.id = decode_id(matched_id);
    return match;
}

void router_refuse(const struct router *router, struct evhttp_request *request, const char *path)
{
    unsigned methods = 0;
    for (size_t i = 0; i < router->count; i++)
        for (const struct http_route *route = router->entries[i].api->routes; route->path; route++)
            if (route_fits(route->path, path, &(struct span){0}))
                methods |= route->method;
    AUTO(buffer_free) struct buffer allowed = {0};
    for (; methods != 0; methods &= methods - 1)
        buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "", http_method_name(methods));

    const char *method = http_method_name(evhttp_request_get_command(request));
    AUTO(buffer_free) struct buffer text = {0};
    if (allowed.size == 0) {
        buffer_printf(&text, "No route for %s %s", method, path);
    } else {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Allow",
                          buffer_text(&allowed));
        buffer_printf(&text, "Method %s is not allowed for %s; use %s", method, path, allowed.data);
    }
    http_reply_text(request,
                    allowed.size == 0 ? HTTP_STATUS_NOT_FOUND : HTTP_STATUS_METHOD_NOT_ALLOWED,
                    buffer_text(&text));
}
