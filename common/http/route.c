#include "common/http/route.h"

#include "common/http/reply.h"
#include "support/memory.h"

static const char placeholder[] = "{id}";

void router_add(struct router *router, const struct http_api *api, void *arg)
{
    router->entries =
        memory_check(reallocarray(router->entries, router->count + 1, sizeof *router->entries));
    router->entries[router->count++] = (struct router_entry){.api = api, .arg = arg};
}

void router_free(struct router *router)
{
    free(router->entries);
}

bool router_find_virtual_host(const struct router *virtual_hosts,
                              const struct http_request *request, struct router *found)
{
    for (size_t i = 0; i < virtual_hosts->count; i++) {
        struct router_entry *entry = &virtual_hosts->entries[i];
        if (entry->api->serves_host(entry->arg, request)) {
            *found = (struct router){.entries = entry, .count = 1};
            return true;
        }
    }
    return false;
}

bool route_matches(const char *pattern, const char *path, struct span *id)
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

static struct route_match match_in_api(struct router_entry entry,
                                       const struct http_request *request)
{
    enum http_method method = request->method;
    if (method == HTTP_METHOD_HEAD)
        method = HTTP_METHOD_GET;
    for (const struct http_route *route = entry.api->routes; route->path != NULL; route++) {
        struct span id;
        if ((route->methods & method) != 0 && route_matches(route->path, request->path, &id))
            return (struct route_match){
                .route = route, .api = entry.api, .arg = entry.arg, .id = id};
    }
    return (struct route_match){0};
}

struct route_match router_match(const struct router *router, const struct http_request *request)
{
    struct route_match best = {0};
    for (size_t i = 0; i < router->count; i++) {
        const struct http_api *api = router->entries[i].api;
        bool is_claimed = api->claims != NULL && api->claims(request);
        if (!is_claimed && (best.route != NULL || api->requires_claim))
            continue;
        struct route_match match = match_in_api(router->entries[i], request);
        if (match.route != NULL)
            best = match;
    }
    return best;
}

/* Appends the names of the methods for which `path` has a route, with commas between. */
static void list_allowed_methods(const struct router *router, const char *path, struct buffer *out)
{
    unsigned methods = 0;
    for (size_t i = 0; i < router->count; i++) {
        const struct http_api *api = router->entries[i].api;
        if (api->requires_claim)
            continue;
        for (const struct http_route *route = api->routes; route->path != NULL; route++)
            if (route_matches(route->path, path, &(struct span){0}))
                methods |= route->methods;
    }
    for (unsigned method = 1; method < HTTP_METHOD_OTHER; method <<= 1)
        if (methods & method)
            buffer_printf(out, "%s%s", out->size > 0 ? ", " : "", http_method_name(method));
}

void router_refuse(const struct router *router, struct http_request *request)
{
    AUTO(buffer_free) struct buffer allowed = {0};
    AUTO(buffer_free) struct buffer text = {0};
    list_allowed_methods(router, request->path, &allowed);
    if (allowed.size == 0) {
        buffer_printf(&text, "No route for %s %s", request->method_name, request->path);
        http_reply_text(request, HTTP_STATUS_NOT_FOUND, buffer_text(&text));
        return;
    }
    http_set_header(request, "Allow", "%s", buffer_text(&allowed));
    buffer_printf(&text, "Method %s is not allowed for %s; use %s", request->method_name,
                  request->path, buffer_text(&allowed));
    http_reply_text(request, HTTP_STATUS_METHOD_NOT_ALLOWED, buffer_text(&text));
}
