#include "server/http/route.h"

#include "server/http/reply.h"
#include "support/memory.h"

#include <assert.h>

static const char placeholder[] = "{id}";

static const char *method_name(enum evhttp_cmd_type method)
{
    /* In the order of their bits in evhttp_cmd_type. */
    static const char *const names[] = {"GET",     "POST",  "HEAD",    "PUT",  "DELETE",
                                        "OPTIONS", "TRACE", "CONNECT", "PATCH"};
    size_t bit = (size_t)__builtin_ctz(method);
    return bit < COUNT_OF(names) ? names[bit] : "this method";
}

void router_add(struct router *router, const struct http_route *routes, void *arg)
{
    assert(router->count < ROUTER_MAX_TABLES);
    router->tables[router->count].routes = routes;
    router->tables[router->count++].arg = arg;
}

bool route_fits(const char *pattern, const char *path, struct span *id)
{
    *id = (struct span){0};
    while (*pattern != '\0') {
        if (strncmp(pattern, placeholder, strlen(placeholder)) == 0) {
            *id = (struct span){path, strcspn(path, "/")};
            if (id->size == 0)
                return false;
            pattern += strlen(placeholder);
            path += id->size;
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

static void refuse(struct evhttp_request *request, const char *path, struct buffer *allowed)
{
    const char *method = method_name(evhttp_request_get_command(request));
    AUTO(buffer_free) struct buffer text = {0};
    if (allowed->size == 0) {
        buffer_printf(&text, "No route for %s %s", method, path);
    } else {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Allow",
                          buffer_text(allowed));
        buffer_printf(&text, "Method %s is not allowed for %s; use %s", method, path,
                      allowed->data);
    }
    http_reply_text(request, allowed->size == 0 ? HTTP_NOTFOUND : HTTP_BADMETHOD,
                    buffer_text(&text));
}

bool router_match(const struct router *router, struct evhttp_request *request, const char *path,
                  struct route_match *match)
{
    enum evhttp_cmd_type method = evhttp_request_get_command(request);
    method = method == EVHTTP_REQ_HEAD ? EVHTTP_REQ_GET : method;

    AUTO(buffer_free) struct buffer allowed = {0};
    for (size_t i = 0; i < router->count; i++) {
        for (const struct http_route *route = router->tables[i].routes; route->path; route++) {
            struct span id;
            if (!route_fits(route->path, path, &id))
                continue;
            if (route->method == method) {
                *match = (struct route_match){route, router->tables[i].arg, decode_id(id)};
                return true;
            }
            buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "", method_name(route->method));
        }
    }
    refuse(request, path, &allowed);
    return false;
}
