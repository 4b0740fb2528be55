#include "gateway/proxy/proxy.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "common/http/stream.h"
#include "protocol/e2b/names.h"
#include "protocol/e2b/signed_url.h"
#include "protocol/emit.h"
#include "protocol/secret.h"
#include "support/memory.h"

#include <event2/keyvalq_struct.h>

/* Only these cross, so no key or token goes in, and nothing that a browser would obey comes out. */
static const char *const inbound_headers[] = {
    "Content-Type",       "Content-Encoding",        "Range",
    "Connect-Timeout-Ms", "Keepalive-Ping-Interval", E2B_SANDBOX_PORT_HEADER,
};
static const char *const outbound_headers[] = {"Content-Type", "Content-Range",
                                               "Content-Disposition", "Accept-Ranges", "Allow"};

struct relay {
    struct http_server *server;
    struct evhttp_request *request;
    char id[SANDBOX_ID_SIZE];
    struct exchange *exchange;
    struct event *lookout;      /* sees the client leave, until the stream does that */
    struct http_stream *stream; /* NULL until the reply has begun */
    long long owed;             /* of the length that it gave; negative if it gave none */
    bool is_broken;
};

static void reply_gone(struct evhttp_request *request, const char *id)
{
    struct buffer json = {0};
    buffer_printf(&json, "{\"code\":%d,\"message\":\"The sandbox was not found\"",
                  HTTP_STATUS_BAD_GATEWAY);
    emit_text_member(&json, "sandboxId", id);
    buffer_add_text(&json, "}");
    http_reply_buffer(request, HTTP_STATUS_BAD_GATEWAY, "application/json", &json);
}

/* The reply. */

static void relay_free(void *arg)
{
    AUTO(freep) struct relay *relay = arg;
    event_free(relay->lookout);
    exchange_free(relay->exchange);
}

/* Otherwise a server that stalls would make us keep every request that its clients gave up on. */
static void on_client_stirred(evutil_socket_t fd, short what, void *arg)
{
    struct relay *relay = arg;
    if (!http_client_has_left(relay->request))
        return;

    /*
     * Only a reply makes evhttp let go.
     * A client that still reads must not think its sandbox dead.
     */
    struct error err;
    error_set(&err, ERROR_INVALID, "the client closed its side of the connection before the reply");
    http_reply_json_error(relay->request, &err);
    relay_free(relay);
}

static void on_began(void *arg, struct line_head head)
{
    struct relay *relay = arg;
    event_del(relay->lookout);
    for (size_t i = 0; i < COUNT_OF(outbound_headers); i++) {
        const char *value = evhttp_find_header(head.headers, outbound_headers[i]);
        if (value != NULL)
            http_set_header(relay->request, outbound_headers[i], "%s", value);
    }
    http_set_header(relay->request, "Content-Security-Policy", "sandbox");
    http_set_header(relay->request, "X-Content-Type-Options", "nosniff");
    if (head.length >= 0)
        http_set_header(relay->request, "Content-Length", "%lld", head.length);
    relay->owed = evhttp_request_get_command(relay->request) == EVHTTP_REQ_HEAD ? 0 : head.length;
    relay->stream =
        http_stream_begin(relay->server, relay->request, head.status, relay_free, relay);
}

static void on_caught_up(void *arg)
{
    const struct relay *relay = arg;
    exchange_resume(relay->exchange);
}

/* Bytes past the length would be taken for the next reply on the client's connection. */
static bool on_received(void *arg, struct span bytes)
{
    struct relay *relay = arg;
    if (http_stream_is_behind(relay->stream, on_caught_up))
        return false;
    struct error err;
    relay->is_broken = relay->is_broken ||
                       (relay->owed >= 0 && (relay->owed -= (long long)bytes.size) < 0) ||
                       !http_stream_write(relay->stream, bytes, &err);
    return true;
}

/*
 * A stream that breaks off makes the SDKs ask /health, which tells them that the
 * sandbox is gone.
 */
static void on_ended(void *arg, int status, const struct error *err)
{
    struct relay *relay = arg;
    if (relay->stream != NULL && err == NULL && !relay->is_broken && relay->owed <= 0)
        http_stream_end(relay->stream, span_of(""));
    else if (relay->stream != NULL)
        http_stream_abort(relay->stream);
    else if (err == NULL || err->kind == ERROR_UPSTREAM_GONE)
        reply_gone(relay->request, relay->id);
    else
        http_reply_json_error(relay->request, err);
    relay_free(relay);
}

/* The request. */

static bool may_go_in(const struct evkeyval *header)
{
    for (size_t i = 0; i < COUNT_OF(inbound_headers); i++)
        if (strcasecmp(header->key, inbound_headers[i]) == 0)
            return true;
    bool names_user = strcasecmp(header->key, "Authorization") == 0 &&
                      strcasestr(header->value, "Basic ") == header->value;
    return names_user || strcasestr(header->key, "X-Metadata-") == header->key;
}

static bool pass_in(const struct sandbox *sandbox, const struct http_call *call)
{
    static const struct line_observer observer = {on_began, on_received, on_ended};
    struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);
    const struct evkeyval *header;
    TAILQ_FOREACH(header, evhttp_request_get_input_headers(call->request), next)
        if (may_go_in(header))
            evhttp_add_header(&headers, header->key, header->value);

    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(call->request));
    AUTO(freep)
    char *target = text_format("%s%s%s", call->path, query ? "?" : "", query ? query : "");
    const struct line_request request = {evhttp_request_get_command(call->request), target,
                                         &headers, evhttp_request_get_input_buffer(call->request)};
    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){.server = call->server, .request = call->request};
    memcpy(relay->id, sandbox->id, sizeof relay->id);
    relay->lookout = http_watch_client(call->request, on_client_stirred, relay);
    relay->exchange = line_send(sandbox->line, request, &observer, relay);
    evhttp_clear_headers(&headers);
    return true;
}

/* Who may. */

enum pass {
    PASS_NONE,
    PASS_ACCESS_TOKEN,
    PASS_TRAFFIC_TOKEN,
};

static bool check_and_pass_in(const struct fleet *fleet, const struct http_call *call,
                              enum pass pass, struct error *err)
{
    const char *id = http_header(call->request, E2B_SANDBOX_ID_HEADER);
    const char *port = http_header(call->request, E2B_SANDBOX_PORT_HEADER);
    if (id == NULL)
        return error_set(
            err, ERROR_INVALID,
            "the header E2b-Sandbox-Id is missing; with this gateway, unset E2B_DEBUG");
    const struct sandbox *sandbox = fleet_find(fleet, id);
    if (sandbox == NULL) {
        reply_gone(call->request, id);
        return true;
    }
    if (port != NULL && strcmp(port, E2B_INTERPRETER_PORT) != 0 &&
        strcmp(port, E2B_WORKSPACE_PORT) != 0)
        return error_set(err, ERROR_UNSUPPORTED, "a sandbox's port %.20s cannot be reached", port);

    const char *name =
        pass == PASS_ACCESS_TOKEN ? E2B_ACCESS_TOKEN_HEADER : E2B_TRAFFIC_TOKEN_HEADER;
    const char *token = pass == PASS_ACCESS_TOKEN ? sandbox->access_token : sandbox->traffic_token;
    if (pass != PASS_NONE && !secret_equals(token, http_header(call->request, name)))
        return error_set(err, ERROR_UNAUTHENTICATED, "%s is missing, or is not this sandbox's",
                         name);
    return pass_in(sandbox, call);
}

static bool to_interpreter(void *fleet, const struct http_call *call, struct error *err)
{
    return check_and_pass_in(fleet, call, PASS_TRAFFIC_TOKEN, err);
}

static bool to_workspace(void *fleet, const struct http_call *call, struct error *err)
{
    return check_and_pass_in(fleet, call, PASS_ACCESS_TOKEN, err);
}

static bool to_metrics(void *fleet, const struct http_call *call, struct error *err)
{
    const char *port = http_header(call->request, E2B_SANDBOX_PORT_HEADER);
    bool is_workspaces = port != NULL && strcmp(port, E2B_WORKSPACE_PORT) == 0;
    return (is_workspaces ? to_workspace : to_interpreter)(fleet, call, err);
}

/* Without a sandbox's id, it is the gateway's own. */
static bool to_health(void *fleet, const struct http_call *call, struct error *err)
{
    if (http_header(call->request, E2B_SANDBOX_ID_HEADER) != NULL)
        return check_and_pass_in(fleet, call, PASS_NONE, err);
    http_reply_json(call->request, span_of("\"OK\""));
    return true;
}

/* A signed URL does not name its sandbox, so it is known by the token that signed it. */
static bool to_files(void *fleet, const struct http_call *call, struct error *err)
{
    const char *id = http_header(call->request, E2B_SANDBOX_ID_HEADER);
    if (http_header(call->request, E2B_ACCESS_TOKEN_HEADER) != NULL ||
        (id && !fleet_find(fleet, id)))
        return to_workspace(fleet, call, err);
    const struct signed_url url = {
        .query = http_query(call->request),
        .is_write = evhttp_request_get_command(call->request) == EVHTTP_REQ_POST,
    };
    const struct sandbox *signer = fleet_next(fleet, NULL);
    while (signer != NULL && !signed_url_matches(url, signer->access_token))
        signer = fleet_next(fleet, signer);
    return signed_url_check(url, signer != NULL ? signer->access_token : NULL, err) &&
           signer != NULL && pass_in(signer, call);
}

void relay_add_routes(struct http_server *server, struct fleet *fleet)
{
    static const struct http_route routes[] = {
        {EVHTTP_REQ_POST, "/execute", to_interpreter},
        {EVHTTP_REQ_GET | EVHTTP_REQ_POST | EVHTTP_REQ_DELETE, "/contexts*", to_interpreter},
        {EVHTTP_REQ_GET, "/languages", to_interpreter},
        {EVHTTP_REQ_POST, "/process.Process/*", to_workspace},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/*", to_workspace},
        {EVHTTP_REQ_GET | EVHTTP_REQ_POST, "/envs", to_workspace},
        {EVHTTP_REQ_GET, "/metrics", to_metrics},
        {EVHTTP_REQ_GET, "/health", to_health},
        {0},
    };
    static const struct http_route files[] = {
        {EVHTTP_REQ_GET | EVHTTP_REQ_POST, "/files", to_files},
        {0},
    };
    static const struct http_api apis[] = {
        {.routes = routes, .refuse = http_reply_json_error},
        {.routes = files, .refuse = http_reply_json_error, .takes_uploads = true},
    };
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        http_server_add_api(server, &apis[i], fleet);
}
