#include "gateway/api/control.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "gateway/api/forks.h"
#include "gateway/api/listing.h"
#include "gateway/api/members.h"
#include "gateway/api/pause_routes.h"
#include "gateway/api/requests.h"
#include "gateway/api/secret_routes.h"
#include "gateway/api/snapshots.h"
#include "gateway/api/template_routes.h"
#include "gateway/api/template_uploads.h"
#include "gateway/api/unsupported.h"
#include "gateway/api/views.h"
#include "gateway/api/volume_content.h"
#include "gateway/api/volume_mounts.h"
#include "gateway/api/volume_routes.h"
#include "gateway/pausing/origins.h"
#include "gateway/sandboxes/connectivity.h"
#include "protocol/emit.h"
#include "protocol/secret.h"
#include "support/memory.h"

#include <limits.h>
#include <sys/param.h>

enum {
    MAX_METRICS_IDS = 100,
    MIN_REFRESH_S = 15,
    MAX_REFRESH_S = 3600,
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

void control_reply_connection(const struct control *control, struct http_request *request,
                              int status, const struct sandbox_record *record)
{
    struct buffer json = {0};
    view_sandbox_connection(&json, record, control->domain);
    http_reply_buffer(request, status, "application/json", &json);
}

void control_reply_error(struct http_request *request, const struct error *err)
{
    if (err->kind == ERROR_LIMIT)
        http_set_header(request, "Should-Retry", "false");
    http_reply_json_error(request, err);
}

void control_reply_when_done(void *request, struct operation_result result, const struct error *err)
{
    if (err != NULL)
        control_reply_error(request, err);
    else
        http_reply_no_content(request);
}

bool control_check_not_configured(const struct control *control, const char *name,
                                  struct error *err)
{
    const struct sandbox_template *configured;
    if (templates_find(control->catalog->configured, name, &configured, err))
        return error_set(err, ERROR_INVALID,
                         "the template %s comes from the gateway's settings, and not from a build",
                         name);
    return true;
}

static bool handle_create(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    AUTO(sandbox_spec_free) struct sandbox_spec spec = {0};
    if (!requests_parse_create(request->body, &spec, err) ||
        !origins_resolve(control->pool, control->catalog, &spec, err))
        return false;
    struct store *store;
    if (spec.volume_mounts != NULL && (!lifecycle_existing_store(control->lifecycle, &store, err) ||
                                       !volume_mounts_resolve(store, &spec, err)))
        return false;
    if (!requests_parse_idempotency_key(http_header(request, "Idempotency-Key"), &spec, err))
        return false;
    return creation_request(control, &spec, request, err);
}

static bool handle_list_page(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    return listing_reply(control->lifecycle, control->domain, request, true, err);
}

static bool handle_list_all(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    return listing_reply(control->lifecycle, control->domain, request, false, err);
}

static bool handle_info(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    const struct sandbox_record *record;
    if (!lifecycle_find(control->lifecycle, request->id, &record, err))
        return false;
    struct buffer json = {0};
    view_sandbox_info(&json, record, control->domain);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

static bool handle_logs(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    const struct sandbox_record *record;
    long start_unix_ms = 0;
    long limit = LONG_MAX;
    if (!lifecycle_find(control->lifecycle, request->id, &record, err) ||
        !http_number_parameter(request, "start", 0, LONG_MAX, &start_unix_ms, err) ||
        !http_number_parameter(request, "limit", 0, LONG_MAX, &limit, err))
        return false;
    struct buffer json = {0};
    view_sandbox_logs(&json, record, start_unix_ms, limit);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

/* Extends a sandbox's life, and never shortens it. */
static bool handle_refresh(void *control, struct http_request *request, struct error *err)
{
    struct sandbox *sandbox;
    json_auto_t *body = NULL;
    long seconds = 0;
    if (!find_sandbox(control, request, &sandbox, err) ||
        !members_parse_body(request->body, &body, err) ||
        !members_read_number(body, "duration", 0, MAX_REFRESH_S, &seconds, err))
        return false;
    sandbox_extend_timeout(sandbox, MAX(seconds, MIN_REFRESH_S));
    http_reply_no_content(request);
    return true;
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
    http_reply_no_content(request);
    return true;
}

static void on_network_updated(void *request, const struct error *err)
{
    control_reply_when_done(request, (struct operation_result){0}, err);
}

static bool handle_update_network(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    const struct sandbox_record *record;
    json_auto_t *policy = NULL;
    bool is_offline = false;
    if (!lifecycle_find(control->lifecycle, request->id, &record, err) ||
        !requests_parse_network(request->body, &policy, &is_offline, err))
        return false;
    if (record->status != SANDBOX_RUNNING)
        return error_set(
            err, ERROR_CONFLICT,
            "the sandbox %s is paused or is being saved; change its rules while it runs",
            record->id);
    return connectivity_update(sandbox_of_record(record), policy, is_offline, on_network_updated,
                               request, err);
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
        emit_key(&json, sandbox->record.id);
        view_sandbox_latest_sample(&json, sandbox);
    }
    emit_end_object(&json);
    emit_end_object(&json);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

/* Kills a sandbox, and replies only when nothing is left of it. */
static bool handle_kill(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    lifecycle_submit(control->lifecycle, request->id,
                     (struct operation_request){.type = OPERATION_KILL}, control_reply_when_done,
                     request);
    return true;
}

static const struct http_route routes[] = {
    {HTTP_METHOD_POST, "/v2/sandboxes", handle_create},
    {HTTP_METHOD_POST, "/sandboxes", handle_create},
    {HTTP_METHOD_GET, "/v2/sandboxes", handle_list_page},
    {HTTP_METHOD_GET, "/sandboxes", handle_list_all},
    {HTTP_METHOD_GET, "/sandboxes/metrics", handle_metrics_of_many},
    {HTTP_METHOD_POST, "/v2/sandboxes/{id}/connect", pause_routes_connect},
    {HTTP_METHOD_POST, "/sandboxes/{id}/connect", pause_routes_connect},
    {HTTP_METHOD_GET, "/sandboxes/{id}", handle_info},
    {HTTP_METHOD_DELETE, "/sandboxes/{id}", handle_kill},
    {HTTP_METHOD_POST, "/sandboxes/{id}/timeout", handle_set_timeout},
    {HTTP_METHOD_GET, "/sandboxes/{id}/metrics", handle_metrics},
    {HTTP_METHOD_GET, "/sandboxes/{id}/logs", handle_logs},
    {HTTP_METHOD_POST, "/sandboxes/{id}/refreshes", handle_refresh},
    {HTTP_METHOD_PUT, "/sandboxes/{id}/network", handle_update_network},

    {HTTP_METHOD_POST, "/sandboxes/{id}/pause", pause_routes_pause},
    {HTTP_METHOD_POST, "/sandboxes/{id}/resume", pause_routes_resume},
    {HTTP_METHOD_PUT, "/sandboxes/{id}/paused-retention", pause_routes_set_retention},
    {HTTP_METHOD_POST, "/sandboxes/{id}/fork", forks_create},
    {HTTP_METHOD_POST, "/sandboxes/{id}/snapshots", snapshots_create},
    {HTTP_METHOD_GET, "/snapshots", snapshots_list},

    {HTTP_METHOD_POST, "/volumes", volume_routes_create},
    {HTTP_METHOD_GET, "/volumes", volume_routes_list},
    {HTTP_METHOD_GET, "/volumes/{id}", volume_routes_info},
    {HTTP_METHOD_DELETE, "/volumes/{id}", volume_routes_delete},

    {HTTP_METHOD_POST, "/secrets", secret_routes_create},
    {HTTP_METHOD_GET, "/secrets", secret_routes_list},
    {HTTP_METHOD_GET, "/secrets/{id}", secret_routes_info},
    {HTTP_METHOD_POST, "/secrets/{id}", secret_routes_update},
    {HTTP_METHOD_DELETE, "/secrets/{id}", secret_routes_delete},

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

void control_add_routes(struct http_server *server, struct control *control)
{
    static const struct http_api api = {
        .routes = routes, .refuse = http_reply_json_error, .check_head = check_api_key};
    template_uploads_add_route(server, control);
    volume_content_add_routes(server, control);
    http_server_add_api(server, &api, control);
}
