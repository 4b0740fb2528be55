#include "server/e2b/routes.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "protocol/document.h"
#include "protocol/scan.h"
#include "server/contexts/fork.h"
#include "server/contexts/introspection.h"
#include "server/contexts/telemetry.h"
#include "server/e2b/bodies.h"
#include "server/e2b/execution_routes.h"
#include "server/e2b/intake.h"
#include "server/e2b/saved_contexts.h"
#include "server/e2b/views.h"

/*
 * Each handler below either answers its request, now or from a callback, or fails and leaves it to
 * the HTTP server to answer with the error. A route that has a body, or whose order among a
 * context's requests matters, goes through intake.h.
 */

/* Routes about the server as a whole. */

/* Needs no check: the server accepts connections only once the default context is ready. */
static bool get_health(void *registry, struct http_request *request, struct error *err)
{
    http_reply_json(request, span_of("\"OK\""));
    return true;
}

static bool get_languages(void *registry, struct http_request *request, struct error *err)
{
    AUTO(buffer_free) struct buffer json = {0};
    view_languages(&json, registry_settings(registry)->installation);
    http_reply_json(request, buffer_span(&json));
    return true;
}

static bool get_metrics(void *registry, struct http_request *request, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    view_metrics(&text, registry);
    http_reply(request, HTTP_STATUS_OK, "text/plain; version=0.0.4; charset=utf-8",
               buffer_span(&text));
    return true;
}

/* Routes that control a context's running cell. */

/* Answers with the JSON value null, which stands for success without a result. */
static void reply_null(void *request)
{
    http_reply_json(request, span_of("null"));
}

static bool interrupt(struct intake *intake, struct error *err)
{
    struct http_request *request = intake->request;
    struct context *context;
    if (!registry_find(intake->registry, request->id, &context, err))
        return false;
    telemetry_context_event(context, "context_interrupted", request->request_id, "");
    context_interrupt(context);
    reply_null(request);
    return true;
}

static bool post_interrupt(void *registry, struct http_request *request, struct error *err)
{
    static const struct intake_route route = {.handle = interrupt};
    return intake_start(registry, request, &route, err);
}

static bool read_input(struct intake *intake, struct error *err)
{
    return body_read_string(intake->body, "value", &intake->input, err);
}

static bool send_input(struct intake *intake, struct error *err)
{
    struct http_request *request = intake->request;
    struct context *context;
    if (!registry_find(intake->registry, request->id, &context, err))
        return false;
    struct kernel *kernel = context_kernel(context);
    if (kernel == NULL || !kernel_awaits_input(kernel))
        return error_set(err, ERROR_CONFLICT, "No cell of this context is waiting for input");
    kernel_send_input(kernel, intake->input);
    reply_null(request);
    return true;
}

static bool post_input(void *registry, struct http_request *request, struct error *err)
{
    static const struct intake_route route = {.read = read_input, .handle = send_input};
    return intake_start(registry, request, &route, err);
}

/* Routes for completion and inspection. */

/* Answers with the kernel's reply as `view` formats it, or with a 400 if it reports an error. */
static void reply_to_introspection(struct http_request *request, struct span reply,
                                   const struct error *err,
                                   void (*view)(struct buffer *, struct span))
{
    AUTO(buffer_free) struct buffer text = {0};
    if (err != NULL) {
        http_reply_error(request, err);
    } else if (scan_is(scan_member(reply, "status"), "ok")) {
        view(&text, reply);
        http_reply_json(request, buffer_span(&text));
    } else {
        buffer_add_text(&text, "The kernel could not answer: ");
        scan_decode(scan_member(reply, "ename"), &text);
        http_reply_text(request, HTTP_STATUS_BAD_REQUEST, buffer_text(&text));
    }
}

static void on_completed(void *request, struct span reply, const struct error *err)
{
    reply_to_introspection(request, reply, err, view_completions);
}

static void on_inspected(void *request, struct span reply, const struct error *err)
{
    reply_to_introspection(request, reply, err, view_inspection);
}

/* A request that is running goes on, since an interrupt would also hit the context's processes. */
static void on_introspection_client_left(void *job)
{
    context_withdraw_job(job);
}

static bool read_introspection(struct intake *intake, struct error *err)
{
    return body_read_introspection(intake->body, &intake->content, err);
}

static bool submit_introspection(struct intake *intake, const char *type,
                                 introspection_callback *callback, struct error *err)
{
    struct http_request *request = intake->request;
    struct context *context;
    if (!registry_find(intake->registry, request->id, &context, err))
        return false;
    if (!context_check_queue_limit(context, err))
        return false;
    struct job *job =
        introspection_submit_buffer(context, type, &intake->content, callback, request);
    http_on_client_left(request, on_introspection_client_left, job);
    return true;
}

static bool submit_completion(struct intake *intake, struct error *err)
{
    return submit_introspection(intake, "complete_request", on_completed, err);
}

static bool submit_inspection(struct intake *intake, struct error *err)
{
    return submit_introspection(intake, "inspect_request", on_inspected, err);
}

static bool post_complete(void *registry, struct http_request *request, struct error *err)
{
    static const struct intake_route route = {.read = read_introspection,
                                              .handle = submit_completion};
    return intake_start(registry, request, &route, err);
}

static bool post_inspect(void *registry, struct http_request *request, struct error *err)
{
    static const struct intake_route route = {.read = read_introspection,
                                              .handle = submit_inspection};
    return intake_start(registry, request, &route, err);
}

/* Routes that manage contexts. */

static bool get_contexts(void *registry, struct http_request *request, struct error *err)
{
    AUTO(buffer_free) struct buffer json = {0};
    registry_assign_pending_ids(registry);
    view_contexts(&json, registry);
    http_reply_json(request, buffer_span(&json));
    return true;
}

static bool get_context(void *registry, struct http_request *request, struct error *err)
{
    struct context *context;
    if (!registry_find(registry, request->id, &context, err))
        return false;
    AUTO(buffer_free) struct buffer json = {0};
    view_context_details(&json, context);
    http_reply_json(request, buffer_span(&json));
    return true;
}

static void on_created(void *request, struct context *context, const struct error *err)
{
    if (err != NULL) {
        http_reply_error(request, err);
        return;
    }
    if (http_client_has_left(request)) {
        context_abandon(context);
        http_reply_client_left(request);
        return;
    }
    AUTO(buffer_free) struct buffer json = {0};
    view_context(&json, context);
    http_reply_json(request, buffer_span(&json));
}

static void on_create_client_left(void *context)
{
    context_abandon(context);
}

static bool read_new_context(struct intake *intake, struct error *err)
{
    intake->new_context.limits = registry_settings(intake->registry)->quotas.limits;
    return document_optional_text(intake->body, "restore", &intake->path, err) &&
           body_read_context(intake->body, &intake->new_context, err) &&
           body_read_tools(intake->request->body, intake->body, &intake->tools, err);
}

static bool create_context(struct intake *intake, struct error *err)
{
    struct http_request *request = intake->request;
    intake->new_context.request_id = request->request_id;
    intake->new_context.tools = intake->tools;
    if (http_client_has_left(request)) {
        http_reply_client_left(request);
        return true;
    }

    struct context *context;
    if (!registry_create(intake->registry, intake->new_context, &context, err))
        return false;
    if (intake->path != NULL)
        return saved_contexts_restore(intake, context, err);
    readiness_await(context, on_created, request);
    http_on_client_left(request, on_create_client_left, context);
    return true;
}

static bool post_context(void *registry, struct http_request *request, struct error *err)
{
    static const struct intake_route route = {.read = read_new_context, .handle = create_context};
    return intake_start(registry, request, &route, err);
}

static void on_fork_client_left(void *fork)
{
    fork_cancel(fork);
}

static bool submit_fork(struct intake *intake, struct error *err)
{
    struct http_request *request = intake->request;
    struct context *context;
    if (!registry_find(intake->registry, request->id, &context, err))
        return false;
    if (!context_check_queue_limit(context, err))
        return false;
    if (!registry_check_can_create(intake->registry, err))
        return false;
    if (http_client_has_left(request)) {
        http_reply_client_left(request);
        return true;
    }
    telemetry_context_event(context, "context_forking", request->request_id, "");
    struct fork_job *fork = fork_submit(intake->registry, context, on_created, request);
    http_on_client_left(request, on_fork_client_left, fork);
    return true;
}

static bool post_fork(void *registry, struct http_request *request, struct error *err)
{
    static const struct intake_route route = {.handle = submit_fork};
    return intake_start(registry, request, &route, err);
}

static void on_restarted(void *request, struct context *context, const struct error *err)
{
    if (err != NULL)
        http_reply_error(request, err);
    else
        reply_null(request);
}

static bool restart(struct intake *intake, struct error *err)
{
    struct http_request *request = intake->request;
    struct context *context;
    if (!registry_find(intake->registry, request->id, &context, err))
        return false;
    telemetry_context_event(context, "context_restarting", request->request_id, "");
    context_restart(context, "request");
    readiness_await(context, on_restarted, request);
    return true;
}

static bool post_restart(void *registry, struct http_request *request, struct error *err)
{
    static const struct intake_route route = {.handle = restart};
    return intake_start(registry, request, &route, err);
}

static bool delete_context(void *registry, struct http_request *request, struct error *err)
{
    struct context *context;
    if (!registry_find(registry, request->id, &context, err))
        return false;
    telemetry_context_event(context, "context_deleted", request->request_id, "request");
    registry_delete(registry, context, reply_null, request);
    return true;
}

void e2b_add_routes(struct http_server *server, struct registry *registry)
{
    /* A wire test reads these rows with a regex, and compares them with docs/openapi.yaml. */
    static const struct http_route routes[] = {
        {HTTP_METHOD_POST, "/execute", execution_routes_post_execute},
        {HTTP_METHOD_POST, "/executions/{id}/tool-results", execution_routes_post_tool_result},
        {HTTP_METHOD_GET, "/executions", execution_routes_get_all},
        {HTTP_METHOD_GET, "/executions/{id}", execution_routes_get_one},
        {HTTP_METHOD_DELETE, "/executions/{id}", execution_routes_delete},
        {HTTP_METHOD_POST, "/executions/{id}/interrupt", execution_routes_post_interrupt},
        {HTTP_METHOD_GET, "/health", get_health},
        {HTTP_METHOD_GET, "/languages", get_languages},
        {HTTP_METHOD_GET, "/metrics", get_metrics},
        {HTTP_METHOD_GET, "/contexts", get_contexts},
        {HTTP_METHOD_POST, "/contexts", post_context},
        {HTTP_METHOD_GET, "/contexts/{id}", get_context},
        {HTTP_METHOD_DELETE, "/contexts/{id}", delete_context},
        {HTTP_METHOD_POST, "/contexts/{id}/restart", post_restart},
        {HTTP_METHOD_POST, "/contexts/{id}/fork", post_fork},
        {HTTP_METHOD_POST, "/contexts/{id}/save", saved_contexts_post_save},
        {HTTP_METHOD_POST, "/contexts/{id}/interrupt", post_interrupt},
        {HTTP_METHOD_POST, "/contexts/{id}/input", post_input},
        {HTTP_METHOD_POST, "/contexts/{id}/complete", post_complete},
        {HTTP_METHOD_POST, "/contexts/{id}/inspect", post_inspect},
        {0},
    };
    static const struct http_route signed_routes[] = {
        {HTTP_METHOD_GET, "/executions/{id}/events", execution_routes_get_events},
        {0},
    };
    static const struct http_api api = {.routes = routes};
    static const struct http_api signed_api = {.routes = signed_routes,
                                               .authorize = execution_routes_authorize};
    http_server_add_api(server, &api, registry);
    http_server_add_api(server, &signed_api, registry);
}
