#include "gateway/api/control.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "gateway/api/listing.h"
#include "gateway/api/requests.h"
#include "gateway/api/template_routes.h"
#include "gateway/api/template_uploads.h"
#include "gateway/api/unsupported.h"
#include "gateway/api/views.h"
#include "protocol/emit.h"
#include "protocol/secret.h"
#include "support/memory.h"
#include "support/system.h"

#include <limits.h>

enum {
    MAX_METRICS_IDS = 100
};

static bool check_api_key(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    if (!secret_equals(control->api_key, http_header(request, "X-API-Key")))
        return error_set(
            err, ERROR_UNAUTHENTICATED,
            "the API key is missing or wrong; set E2B_API_KEY as the gateway printed it");
    return true;
}

/* Finds the live sandbox whose id is in the request's path. */
static bool find_sandbox(const struct control *control, struct http_request *request,
                         struct sandbox **sandbox, struct error *err)
{
    *sandbox = sandbox_pool_find(control->pool, request->id);
    if (*sandbox == NULL)
        return error_set(err, ERROR_NOT_FOUND, "the sandbox %.200s was not found", request->id);
    return true;
}

static void reply_with_view(struct http_request *request, int status, const struct sandbox *sandbox,
                            void (*view)(struct buffer *json, const struct sandbox *sandbox))
{
    struct buffer json = {0};
    view(&json, sandbox);
    http_reply_buffer(request, status, "application/json", &json);
}

static bool handle_create(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    AUTO(sandbox_spec_free) struct sandbox_spec spec = {0};
    if (!requests_parse_create(request->body, &spec, err) ||
        !sandbox_pool_find_template(control->pool, spec.template_name, &spec.template, err))
        return false;
    if (!requests_parse_idempotency_key(http_header(request, "Idempotency-Key"), &spec, err))
        return false;
    return creation_request(&control->creations, control->pool, &spec, request, err);
}

static bool handle_list_page(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    return listing_reply(control->pool, request, true, err);
}

static bool handle_list_all(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    return listing_reply(control->pool, request, false, err);
}

static bool handle_info(void *control, struct http_request *request, struct error *err)
{
    struct sandbox *sandbox;
    if (!find_sandbox(control, request, &sandbox, err))
        return false;
    reply_with_view(request, HTTP_STATUS_OK, sandbox, view_sandbox_info);
    return true;
}

/* Returns a sandbox's tokens. The request's timeout can extend its life, but never shortens it. */
static bool handle_connect(void *control, struct http_request *request, struct error *err)
{
    struct sandbox *sandbox;
    if (!find_sandbox(control, request, &sandbox, err))
        return false;
    long seconds;
    if (!requests_parse_timeout(request->body, false, &seconds, err))
        return false;
    if (system_unix_ns() / 1000000 + seconds * 1000 > sandbox->end_unix_ms)
        sandbox_set_timeout(sandbox, seconds);
    reply_with_view(request, HTTP_STATUS_OK, sandbox, view_sandbox_connection);
    return true;
}

static void reply_no_content(void *request)
{
    http_reply_no_content(request);
}

static bool handle_set_timeout(void *control, struct http_request *request, struct error *err)
{
    struct sandbox *sandbox;
    if (!find_sandbox(control, request, &sandbox, err))
        return false;
    long seconds;
    if (!requests_parse_timeout(request->body, true, &seconds, err))
        return false;
    sandbox_set_timeout(sandbox, seconds);
    reply_no_content(request);
    return true;
}

static bool handle_metrics(void *control, struct http_request *request, struct error *err)
{
    struct sandbox *sandbox;
    if (!find_sandbox(control, request, &sandbox, err))
        return false;
    long start_s = 0;
    long end_s = LONG_MAX;
    if (!http_number_parameter(request, "start", 0, LONG_MAX, &start_s, err) ||
        !http_number_parameter(request, "end", 0, LONG_MAX, &end_s, err))
        return false;
    if (!sandbox_take_sample(sandbox, err))
        return false;
    struct buffer json = {0};
    view_sandbox_metrics(&json, sandbox, start_s, end_s);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

/* Reads the parameter sandbox_ids, which has commas between the ids, and drops repeated ids. */
static bool read_sandbox_ids(const struct http_request *request, struct list *ids,
                             struct error *err)
{
    AUTO(freep) char *text = NULL;
    if (!http_parameter(request, "sandbox_ids", &text, err))
        return false;
    if (text == NULL)
        return error_set(err, ERROR_INVALID, "sandbox_ids is missing");
    char *rest = text;
    while (rest != NULL) {
        char *id = text_normalize(strsep(&rest, ","));
        list_remove(ids, id);
        list_add(ids, id);
        if (ids->count > MAX_METRICS_IDS)
            return error_set(err, ERROR_INVALID, "sandbox_ids may have %d ids at most",
                             MAX_METRICS_IDS);
    }
    return true;
}

/* Replies with one new sample for each of the named sandboxes, and leaves out unknown ones. */
static bool handle_metrics_of_many(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    AUTO(list_free) struct list ids = {0};
    if (!read_sandbox_ids(request, &ids, err))
        return false;

    AUTO(buffer_free) struct buffer json = {0};
    emit_begin_object(&json);
    emit_key(&json, "sandboxes");
    emit_begin_object(&json);
    for (size_t i = 0; i < ids.count; i++) {
        struct sandbox *sandbox = sandbox_pool_find(control->pool, ids.items[i]);
        if (sandbox == NULL)
            continue;
        if (!sandbox_take_sample(sandbox, err))
            return false;
        emit_key(&json, sandbox->id);
        view_sandbox_latest_sample(&json, sandbox);
    }
    emit_end_object(&json);
    emit_end_object(&json);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

/* Kills a sandbox, and replies only when nothing is left of it. */
static bool handle_kill(void *control, struct http_request *request, struct error *err)
{
    struct sandbox *sandbox;
    if (!find_sandbox(control, request, &sandbox, err))
        return false;
    sandbox_pool_kill(sandbox, reply_no_content, request);
    return true;
}

void control_add_routes(struct http_server *server, struct control *control)
{
    static const struct http_route routes[] = {
        {HTTP_METHOD_POST, "/v2/sandboxes", handle_create},
        {HTTP_METHOD_POST, "/sandboxes", handle_create},
        {HTTP_METHOD_GET, "/v2/sandboxes", handle_list_page},
        {HTTP_METHOD_GET, "/sandboxes", handle_list_all},
        {HTTP_METHOD_GET, "/sandboxes/metrics", handle_metrics_of_many},
        {HTTP_METHOD_POST, "/v2/sandboxes/{id}/connect", handle_connect},
        {HTTP_METHOD_POST, "/sandboxes/{id}/connect", handle_connect},
        {HTTP_METHOD_GET, "/sandboxes/{id}", handle_info},
        {HTTP_METHOD_DELETE, "/sandboxes/{id}", handle_kill},
        {HTTP_METHOD_POST, "/sandboxes/{id}/timeout", handle_set_timeout},
        {HTTP_METHOD_GET, "/sandboxes/{id}/metrics", handle_metrics},

        {HTTP_METHOD_POST, "/v3/templates", template_routes_add_build},
        {HTTP_METHOD_POST, "/v2/templates", template_routes_add_build},
        {HTTP_METHOD_GET, "/templates/aliases/{id}", template_routes_exists},
        {HTTP_METHOD_GET, "/templates/{id}/files/*", template_uploads_offer},
        {HTTP_METHOD_POST, "/v2/templates/{id}/builds/*", template_routes_start_build},
        {HTTP_METHOD_GET, "/templates/{id}/builds", template_routes_list_builds},
        {HTTP_METHOD_GET, "/templates/{id}/builds/*", template_routes_build_status},
        {HTTP_METHOD_POST, "/templates/tags", template_routes_assign_tags},
        {HTTP_METHOD_DELETE, "/templates/tags", template_routes_remove_tags},
        {HTTP_METHOD_GET, "/templates/{id}/tags", template_routes_list_tags},
        {HTTP_METHOD_GET, "/templates", template_routes_list},
        {HTTP_METHOD_GET, "/v2/templates", template_routes_list},
        {HTTP_METHOD_GET, "/v2/templates/{id}", template_routes_info},
        {HTTP_METHOD_DELETE, "/templates/{id}", template_routes_delete},

        {HTTP_METHOD_ANY, "/sandboxes/{id}/*", unsupported_handle},
        {HTTP_METHOD_ANY, "/snapshots*", unsupported_handle},
        {HTTP_METHOD_ANY, "/volumes*", unsupported_handle},
        {HTTP_METHOD_ANY, "/secrets*", unsupported_handle},
        {HTTP_METHOD_ANY, "/templates*", unsupported_handle},
        {HTTP_METHOD_ANY, "/default-templates", unsupported_handle},
        {HTTP_METHOD_ANY, "/events/*", unsupported_handle},
        {HTTP_METHOD_ANY, "/unstable/*", unsupported_handle},
        {HTTP_METHOD_ANY, "/v{id}/*", unsupported_handle},
        {0},
    };
    static const struct http_api api = {
        .routes = routes, .refuse = http_reply_json_error, .check_head = check_api_key};
    template_uploads_add_route(server, control);
    http_server_add_api(server, &api, control);
}
