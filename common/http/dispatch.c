#include "common/http/dispatch.h"

#include "common/http/connection.h"
#include "common/http/reply.h"
#include "support/memory.h"
#include "support/url.h"

#include <ctype.h>
#include <sodium.h>

enum {
    MAX_REQUEST_ID_SIZE = 128,
    RANDOM_ID_BYTES = 8,
};

/* Returns the client's X-Request-Id if that is fit for a log line, and else a new id. Free it. */
static char *choose_request_id(const struct http_request *request)
{
    const char *given = http_header(request, "X-Request-Id");
    size_t size = 0;
    while (given != NULL && isgraph((unsigned char)given[size]))
        size++;
    if (size > 0 && size <= MAX_REQUEST_ID_SIZE && given[size] == '\0')
        return text_copy(given);

    unsigned char bytes[RANDOM_ID_BYTES];
    char hex[2 * RANDOM_ID_BYTES + 1];
    randombytes_buf(bytes, sizeof bytes);
    return text_copy(sodium_bin2hex(hex, sizeof hex, bytes, sizeof bytes));
}

/* An id with an encoded NUL stays encoded, so that it cannot pass for a shorter id. Free it. */
static char *decode_id(struct span id)
{
    if (id.data == NULL)
        return NULL;
    struct buffer decoded = {0};
    if (memmem(id.data, id.size, "%00", 3) != NULL)
        buffer_add(&decoded, id.data, id.size);
    else
        url_decode(id, &decoded);
    return buffer_text(&decoded);
}

/* A client whose base URL ends in a slash puts two before each path. */
static const char *skip_extra_slashes(const char *path)
{
    while (path[0] == '/' && path[1] == '/')
        path++;
    return path;
}

static void refuse(const struct http_api *api, struct http_request *request,
                   const struct error *err)
{
    if (api != NULL && api->refuse != NULL)
        api->refuse(request, err);
    else
        http_reply_error(request, err);
}

/* Collecting a body. */

struct collector {
    struct http_request *request;
    struct route_match match;
    const struct http_settings *settings;
};

static bool check_body_size(int64_t size, const struct http_settings *settings,
                            const struct http_api *api, struct error *err)
{
    int max_mb = api->max_body_mb != 0 ? api->max_body_mb : settings->max_body_mb;
    if (size > max_mb * INT64_C(1024) * 1024)
        return error_set(err, ERROR_TOO_LARGE, "The body is over %d MiB%s", max_mb,
                         settings->has_fixed_sizes ? "" : " (--max-body-mb)");
    return true;
}

static void on_left_while_collecting(void *arg)
{
    AUTO(freep) struct collector *collector = arg;
    http_reply_client_left(collector->request);
}

static void on_body_arrived(void *arg)
{
    struct collector collector = *(struct collector *)arg;
    struct server_request *request = server_request_of(collector.request);
    struct buffer *body = &request->whole_body;
    size_t size = evbuffer_get_length(request->arrived);
    struct error err;
    bool fits = check_body_size((int64_t)(body->size + size), collector.settings,
                                collector.match.api, &err);
    if (fits && size > 0)
        body->size += (size_t)evbuffer_remove(request->arrived, buffer_reserve(body, size), size);
    if (fits && !request->is_body_complete)
        return;

    free(arg);
    request->on_body = request->on_left = (struct request_callback){0};
    request->view.body = buffer_span(body);
    if (!fits || !collector.match.route->handle(collector.match.arg, collector.request, &err))
        refuse(collector.match.api, collector.request, &err);
}

static void collect_body(struct http_request *request, struct route_match match,
                         const struct http_settings *settings)
{
    struct collector *collector = NEW(struct collector);
    *collector = (struct collector){.request = request, .match = match, .settings = settings};
    http_on_client_left(request, on_left_while_collecting, collector);
    http_body_continue(request);
    http_body_listen(request, on_body_arrived, collector);
}

/* Checking a head. */

static bool admit_without_token(const struct guard *guard, const struct http_request *request,
                                const struct http_api *api, struct error *err)
{
    bool has_wrong_token = http_header(request, guard->token_header) != NULL;
    if (api != NULL && api->authorize != NULL && !has_wrong_token)
        return api->authorize(request, guard->token, err);
    if (strcmp(request->path, "/health") != 0)
        return error_set(err, ERROR_UNAUTHENTICATED, "%s", guard->token_help);
    return true;
}

static bool api_accepts_origin(struct route_match match, const struct http_request *request)
{
    return match.api != NULL && match.api->accepts_origin != NULL &&
           match.api->accepts_origin(match.arg, request);
}

static bool start_route(const struct http_settings *settings, struct route_match match,
                        struct http_request *request, struct error *err)
{
    if (match.api->check_head != NULL && !match.api->check_head(match.arg, request, err))
        return false;
    /* The body of a GET is not collected. No route uses it, and GET /health needs no token. */
    bool is_get = request->method == HTTP_METHOD_GET || request->method == HTTP_METHOD_HEAD;
    if (match.api->streams_bodies || is_get)
        return match.route->handle(match.arg, request, err);
    if (!check_body_size(request->body_length, settings, match.api, err))
        return false;
    collect_body(request, match, settings);
    return true;
}

static struct route_match find_route(const struct router *router, struct http_request *request)
{
    struct server_request *owner = server_request_of(request);
    request->path = skip_extra_slashes(request->path);
    const struct route_match match = router_match(router, request);
    request->id = owner->id = decode_id(match.id);
    request->request_id = owner->request_id = choose_request_id(request);
    return match;
}

void dispatch_request(const struct http_settings *settings, const struct router *router,
                      struct http_request *request)
{
    const struct guard *guard = &settings->guard;
    request->path = skip_extra_slashes(request->path); /* more may follow a /t/TOKEN */
    request->server_token = guard->token;
    request->has_token = guard_check_token(guard, request->headers, &request->path);
    const struct route_match match = find_route(router, request);
    http_set_header(request, "X-Request-Id", "%s", request->request_id);

    struct error err;
    bool is_preflight = false;
    bool is_allowed = guard_check_host(guard, request, &err) &&
                      (guard_check_origin(guard, request, &is_preflight, &err) ||
                       api_accepts_origin(match, request));
    if (is_allowed && !is_preflight && !request->has_token)
        is_allowed = admit_without_token(guard, request, match.api, &err);

    if (is_preflight)
        http_reply_no_content(request);
    else if (is_allowed && match.route == NULL)
        router_refuse(router, request);
    else if (!is_allowed || !start_route(settings, match, request, &err))
        refuse(match.api, request, &err);
}

void dispatch_to_virtual_host(const struct http_settings *settings, const struct router *router,
                              struct http_request *request)
{
    const struct route_match match = find_route(router, request);
    struct error err;
    if (match.route == NULL)
        router_refuse(router, request);
    else if (!guard_check_host(&settings->guard, request, &err) ||
             !start_route(settings, match, request, &err))
        refuse(match.api, request, &err);
}
