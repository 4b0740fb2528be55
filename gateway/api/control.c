#include "gateway/api/control.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "gateway/api/listing.h"
#include "gateway/api/requests.h"
#include "gateway/api/views.h"
#include "protocol/secret.h"
#include "support/log.h"
#include "support/system.h"

#include <limits.h>

static bool check_key(const struct control *control, const struct http_call *call,
                      struct error *err)
{
    return secret_equals(control->api_key, http_header(call->request, "X-API-Key")) ||
           error_set(err, ERROR_UNAUTHENTICATED,
                     "the API key is missing or wrong; set E2B_API_KEY as the gateway printed it");
}

static bool find(const struct control *control, const struct http_call *call,
                 struct sandbox **sandbox, struct error *err)
{
    return check_key(control, call, err) &&
           ((*sandbox = fleet_find(control->fleet, call->id)) != NULL ||
            error_set(err, ERROR_NOT_FOUND, "the sandbox %.200s was not found", call->id));
}

static bool show(struct evhttp_request *request, int status, const struct sandbox *sandbox,
                 void (*record)(struct buffer *json, const struct sandbox *sandbox))
{
    struct buffer json = {0};
    record(&json, sandbox);
    http_reply_buffer(request, status, "application/json", &json);
    return true;
}

static void on_granted(void *request, struct sandbox *sandbox, const struct error *err)
{
    if (sandbox == NULL) {
        struct error why = *err;
        why.kind =
            why.kind == ERROR_FORBIDDEN ? ERROR_SYSTEM : why.kind; /* we are, not the client */
        error_prefix(&why, "cannot create a sandbox");
        log_line("%s", why.text);
        http_reply_json_error(request, &why);
        return;
    }
    log_event("sandbox_created",
              (const struct log_field[]){
                  {"sandbox", sandbox->id, 0}, {"template", sandbox->order.template_name, 0}, {0}});
    if (http_client_has_left(request))
        sandbox_kill(sandbox, "abandoned");
    show(request, HTTP_STATUS_CREATED, sandbox, record_access);
}

static bool create(void *arg, const struct http_call *call, struct error *err)
{
    const struct control *control = arg;
    struct order order = {0};
    if (!check_key(control, call, err) ||
        !order_read(call->body, control->blueprints, &order, err)) {
        order_free(&order);
        return false;
    }
    fleet_claim(control->fleet, order, on_granted, call->request);
    return true;
}

static bool list(void *arg, const struct http_call *call, struct error *err)
{
    const struct control *control = arg;
    return check_key(control, call, err) && listing_answer(control->fleet, call->request, err);
}

static bool get_info(void *control, const struct http_call *call, struct error *err)
{
    struct sandbox *sandbox;
    return find(control, call, &sandbox, err) &&
           show(call->request, HTTP_STATUS_OK, sandbox, record_info);
}

/* It may lengthen the sandbox's life, and never shortens it. */
static bool connect_to(void *control, const struct http_call *call, struct error *err)
{
    struct sandbox *sandbox;
    long seconds;
    if (!find(control, call, &sandbox, err) ||
        !order_read_timeout(call->body, false, &seconds, err))
        return false;
    if (system_unix_ns() / 1000000 + seconds * 1000 > sandbox->end_unix_ms)
        sandbox_set_timeout(sandbox, seconds);
    return show(call->request, HTTP_STATUS_OK, sandbox, record_access);
}

static bool set_timeout(void *control, const struct http_call *call, struct error *err)
{
    struct sandbox *sandbox;
    long seconds;
    if (!find(control, call, &sandbox, err) || !order_read_timeout(call->body, true, &seconds, err))
        return false;
    sandbox_set_timeout(sandbox, seconds);
    evhttp_send_reply(call->request, HTTP_STATUS_NO_CONTENT, NULL, NULL);
    return true;
}

static bool get_metrics(void *control, const struct http_call *call, struct error *err)
{
    struct sandbox *sandbox;
    long first_s = 0;
    long last_s = LONG_MAX;
    if (!find(control, call, &sandbox, err) ||
        !http_number_parameter(call->request, "start", 0, LONG_MAX, &first_s, err) ||
        !http_number_parameter(call->request, "end", 0, LONG_MAX, &last_s, err))
        return false;
    sandbox_take_sample(sandbox);
    struct buffer json = {0};
    record_samples(&json, sandbox, first_s, last_s);
    http_reply_buffer(call->request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

static bool kill_one(void *control, const struct http_call *call, struct error *err)
{
    struct sandbox *sandbox;
    if (!find(control, call, &sandbox, err))
        return false;
    fleet_kill(sandbox, call->request);
    return true;
}

/* A 404 would read as a sandbox that is gone, and JavaScript's SDK tries a 503 again. */
static bool decline(void *control, const struct http_call *call, struct error *err)
{
    return check_key(control, call, err) &&
           error_set(err, ERROR_UNSUPPORTED, "this gateway does not offer %s %.200s",
                     http_method_name(evhttp_request_get_command(call->request)), call->path);
}

void control_add_routes(struct http_server *server, struct control *control)
{
    static const struct http_route routes[] = {
        {EVHTTP_REQ_POST, "/v2/sandboxes", create},
        {EVHTTP_REQ_POST, "/sandboxes", create},
        {EVHTTP_REQ_GET, "/v2/sandboxes", list},
        {EVHTTP_REQ_GET, "/sandboxes", list},
        {EVHTTP_REQ_POST, "/v2/sandboxes/{id}/connect", connect_to},
        {EVHTTP_REQ_POST, "/sandboxes/{id}/connect", connect_to},
        {EVHTTP_REQ_GET, "/sandboxes/{id}", get_info},
        {EVHTTP_REQ_DELETE, "/sandboxes/{id}", kill_one},
        {EVHTTP_REQ_POST, "/sandboxes/{id}/timeout", set_timeout},
        {EVHTTP_REQ_GET, "/sandboxes/{id}/metrics", get_metrics},

        {HTTP_ANY_METHOD, "/sandboxes/{id}/*", decline},
        {HTTP_ANY_METHOD, "/snapshots*", decline},
        {HTTP_ANY_METHOD, "/volumes*", decline},
        {HTTP_ANY_METHOD, "/secrets*", decline},
        {HTTP_ANY_METHOD, "/templates*", decline},
        {HTTP_ANY_METHOD, "/default-templates", decline},
        {HTTP_ANY_METHOD, "/v{id}/*", decline},
        {0},
    };
    static const struct http_api api = {.routes = routes, .refuse = http_reply_json_error};
    http_server_add_api(server, &api, control);
}
