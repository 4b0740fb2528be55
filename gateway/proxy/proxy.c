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

/*
 * The headers that are forwarded; is_forwarded_request_header adds a few more. All others are
 * dropped, so that no key or token reaches a sandbox, and a sandbox cannot instruct a browser.
 */
static const char *const request_headers[] = {
    "Content-Type",       "Content-Encoding",        "Range",
    "Connect-Timeout-Ms", "Keepalive-Ping-Interval", E2B_SANDBOX_PORT_HEADER,
};
static const char *const response_headers[] = {"Content-Type", "Content-Range",
                                               "Content-Disposition", "Accept-Ranges", "Allow"};

/* A client's request that has been forwarded to a sandbox, and is not completely answered yet. */
struct proxied {
    struct http_server *server;
    struct evhttp_request *request;
    char sandbox_id[SANDBOX_ID_SIZE];
    struct upstream_exchange *exchange;
    struct event *client_watch; /* detects a client that leaves before the response begins */
    struct http_stream *stream; /* NULL until the response begins; it then watches the client */
    long long bytes_remaining;  /* of the response's Content-Length; negative if it has none */
    bool has_failed;            /* the body was too long, or could not be passed to the client */
};

/* Sends the 502 by which the SDKs recognize that a sandbox no longer exists. */
static void reply_sandbox_not_found(struct evhttp_request *request, const char *id)
{
    struct buffer json = {0};
    emit_begin_object(&json);
    emit_integer_member(&json, "code", HTTP_STATUS_BAD_GATEWAY);
    emit_text_member(&json, "message", "The sandbox was not found");
    emit_text_member(&json, "sandboxId", id);
    emit_end_object(&json);
    http_reply_buffer(request, HTTP_STATUS_BAD_GATEWAY, "application/json", &json);
}

/* Forwarding the response. */

static void proxied_free(void *arg)
{
    struct proxied *proxied = arg;
    event_free(proxied->client_watch);
    upstream_exchange_free(proxied->exchange);
    free(proxied);
}

/*
 * Drops the request if its client has left. Otherwise a sandbox whose server stalls would make the
 * gateway keep every request that its clients had given up on.
 */
static void on_client_readable(evutil_socket_t fd, short what, void *arg)
{
    struct proxied *proxied = arg;
    if (!http_client_has_left(proxied->request))
        return;

    /*
     * evhttp frees a request only after a reply. The reply is not a 502, because a client that has
     * only half-closed its connection would read that as the death of its sandbox.
     */
    struct error err;
    error_set(&err, ERROR_INVALID, "the client closed its side of the connection before the reply");
    http_reply_json_error(proxied->request, &err);
    proxied_free(proxied);
}

static void on_response_head(void *arg, struct upstream_head head)
{
    struct proxied *proxied = arg;
    struct evhttp_request *request = proxied->request;
    event_del(proxied->client_watch);
    for (size_t i = 0; i < COUNT_OF(response_headers); i++) {
        const char *value = evhttp_find_header(head.headers, response_headers[i]);
        if (value != NULL)
            http_set_header(request, response_headers[i], "%s", value);
    }
    http_set_header(request, "Content-Security-Policy", "sandbox");
    http_set_header(request, "X-Content-Type-Options", "nosniff");
    if (head.content_length >= 0)
        http_set_header(request, "Content-Length", "%lld", head.content_length);

    bool has_body = evhttp_request_get_command(request) != EVHTTP_REQ_HEAD;
    proxied->bytes_remaining = has_body ? head.content_length : 0;
    proxied->stream =
        http_stream_begin(proxied->server, request, head.status, proxied_free, proxied);
}

static void on_client_caught_up(void *arg)
{
    const struct proxied *proxied = arg;
    upstream_exchange_resume(proxied->exchange);
}

static bool on_response_body(void *arg, struct span bytes)
{
    struct proxied *proxied = arg;
    if (http_stream_is_behind(proxied->stream, on_client_caught_up))
        return false;
    if (proxied->has_failed)
        return true;

    /* The client would take bytes past the Content-Length for the start of its next response. */
    if (proxied->bytes_remaining >= 0) {
        proxied->bytes_remaining -= (long long)bytes.size;
        if (proxied->bytes_remaining < 0) {
            proxied->has_failed = true;
            return true;
        }
    }
    struct error err;
    if (!http_stream_write(proxied->stream, bytes, &err))
        proxied->has_failed = true;
    return true;
}

/*
 * Finishes the reply to the client. A response that has begun and is incomplete can only be broken
 * off. The SDKs then request /health, and learn from it whether the sandbox is gone.
 */
static void on_response_ended(void *arg, int status, const struct error *err)
{
    struct proxied *proxied = arg;
    if (proxied->stream != NULL) {
        if (err == NULL && !proxied->has_failed && proxied->bytes_remaining <= 0)
            http_stream_end(proxied->stream, span_of(""));
        else
            http_stream_abort(proxied->stream);
    } else if (err == NULL || err->kind == ERROR_UPSTREAM_GONE) {
        reply_sandbox_not_found(proxied->request, proxied->sandbox_id);
    } else {
        http_reply_json_error(proxied->request, err);
    }
    proxied_free(proxied);
}

/* Forwarding the request. */

static bool is_forwarded_request_header(const struct evkeyval *header)
{
    for (size_t i = 0; i < COUNT_OF(request_headers); i++)
        if (strcasecmp(header->key, request_headers[i]) == 0)
            return true;

    /* The SDKs use Basic authorization to name the user that a call runs as. It holds no secret. */
    if (strcasecmp(header->key, "Authorization") == 0)
        return strcasestr(header->value, "Basic ") == header->value;
    return strcasestr(header->key, "X-Metadata-") == header->key;
}

/* Sends an authorized request to the sandbox's server. The reply to the client follows later. */
static void forward(const struct sandbox *sandbox, const struct http_call *call)
{
    static const struct upstream_observer observer = {
        .head_received = on_response_head,
        .body_received = on_response_body,
        .ended = on_response_ended,
    };
    struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);
    const struct evkeyval *header;
    TAILQ_FOREACH(header, evhttp_request_get_input_headers(call->request), next)
        if (is_forwarded_request_header(header))
            evhttp_add_header(&headers, header->key, header->value);

    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(call->request));
    AUTO(freep) char *target = NULL;
    if (query != NULL)
        target = text_format("%s?%s", call->path, query);
    else
        target = text_copy(call->path);
    const struct upstream_request request = {
        .method = evhttp_request_get_command(call->request),
        .target = target,
        .headers = &headers,
        .body = evhttp_request_get_input_buffer(call->request),
    };
    struct proxied *proxied = NEW(struct proxied);
    *proxied = (struct proxied){.server = call->server, .request = call->request};
    memcpy(proxied->sandbox_id, sandbox->id, sizeof proxied->sandbox_id);
    proxied->client_watch = http_watch_client(call->request, on_client_readable, proxied);
    proxied->exchange = upstream_send(sandbox->upstream, request, &observer, proxied);
    evhttp_clear_headers(&headers);
}

/* Authorization and routes. */

/* Which of a sandbox's tokens a route requires. */
enum token_kind {
    TOKEN_NONE,
    TOKEN_ACCESS,
    TOKEN_TRAFFIC,
};

static bool check_token(const struct sandbox *sandbox, const struct http_call *call,
                        enum token_kind kind, struct error *err)
{
    if (kind == TOKEN_NONE)
        return true;
    const char *name = kind == TOKEN_ACCESS ? E2B_ACCESS_TOKEN_HEADER : E2B_TRAFFIC_TOKEN_HEADER;
    const char *token = kind == TOKEN_ACCESS ? sandbox->access_token : sandbox->traffic_token;
    if (!secret_equals(token, http_header(call->request, name)))
        return error_set(err, ERROR_UNAUTHENTICATED, "%s is missing, or is not this sandbox's",
                         name);
    return true;
}

/* Forwards a request to the sandbox that its headers name, if it has the required token. */
static bool authorize_and_forward(const struct sandbox_pool *pool, const struct http_call *call,
                                  enum token_kind required, struct error *err)
{
    const char *id = http_header(call->request, E2B_SANDBOX_ID_HEADER);
    const char *port = http_header(call->request, E2B_SANDBOX_PORT_HEADER);
    if (id == NULL)
        return error_set(
            err, ERROR_INVALID,
            "the header E2b-Sandbox-Id is missing; with this gateway, unset E2B_DEBUG");
    const struct sandbox *sandbox = sandbox_pool_find(pool, id);
    if (sandbox == NULL) {
        reply_sandbox_not_found(call->request, id);
        return true;
    }
    if (port != NULL && strcmp(port, E2B_INTERPRETER_PORT) != 0 &&
        strcmp(port, E2B_WORKSPACE_PORT) != 0)
        return error_set(err, ERROR_UNSUPPORTED, "a sandbox's port %.20s cannot be reached", port);
    if (!check_token(sandbox, call, required, err))
        return false;
    forward(sandbox, call);
    return true;
}

static bool handle_interpreter(void *pool, const struct http_call *call, struct error *err)
{
    return authorize_and_forward(pool, call, TOKEN_TRAFFIC, err);
}

static bool handle_workspace(void *pool, const struct http_call *call, struct error *err)
{
    return authorize_and_forward(pool, call, TOKEN_ACCESS, err);
}

/* Handles /metrics, which both of a sandbox's services have. The port header selects one. */
static bool handle_metrics(void *pool, const struct http_call *call, struct error *err)
{
    const char *port = http_header(call->request, E2B_SANDBOX_PORT_HEADER);
    if (port != NULL && strcmp(port, E2B_WORKSPACE_PORT) == 0)
        return handle_workspace(pool, call, err);
    return handle_interpreter(pool, call, err);
}

/* Handles /health. A request that names no sandbox asks about the gateway itself. */
static bool handle_health(void *pool, const struct http_call *call, struct error *err)
{
    if (http_header(call->request, E2B_SANDBOX_ID_HEADER) != NULL)
        return authorize_and_forward(pool, call, TOKEN_NONE, err);
    http_reply_json(call->request, span_of("\"OK\""));
    return true;
}

/*
 * Handles /files, which accepts a signed URL in place of the access token. A signed URL does not
 * name its sandbox, so the signature is tried against the token of each live sandbox.
 */
static bool handle_files(void *pool, const struct http_call *call, struct error *err)
{
    const char *id = http_header(call->request, E2B_SANDBOX_ID_HEADER);
    bool has_token = http_header(call->request, E2B_ACCESS_TOKEN_HEADER) != NULL;
    if (has_token || (id != NULL && sandbox_pool_find(pool, id) == NULL))
        return handle_workspace(pool, call, err);

    const struct signed_url url = {
        .query = http_query(call->request),
        .is_write = evhttp_request_get_command(call->request) == EVHTTP_REQ_POST,
    };
    const struct sandbox *signer = sandbox_pool_next(pool, NULL);
    while (signer != NULL && !signed_url_matches(url, signer->access_token))
        signer = sandbox_pool_next(pool, signer);
    if (signer == NULL)
        return signed_url_check(url, NULL, err); /* always fails, with the message that fits */
    if (!signed_url_check(url, signer->access_token, err))
        return false;
    forward(signer, call);
    return true;
}

void proxy_add_routes(struct http_server *server, struct sandbox_pool *pool)
{
    static const struct http_route routes[] = {
        {EVHTTP_REQ_POST, "/execute", handle_interpreter},
        {EVHTTP_REQ_GET | EVHTTP_REQ_POST | EVHTTP_REQ_DELETE, "/contexts*", handle_interpreter},
        {EVHTTP_REQ_GET, "/languages", handle_interpreter},
        {EVHTTP_REQ_POST, "/process.Process/*", handle_workspace},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/*", handle_workspace},
        {EVHTTP_REQ_GET | EVHTTP_REQ_POST, "/envs", handle_workspace},
        {EVHTTP_REQ_GET, "/metrics", handle_metrics},
        {EVHTTP_REQ_GET, "/health", handle_health},
        {0},
    };
    static const struct http_route files[] = {
        {EVHTTP_REQ_GET | EVHTTP_REQ_POST, "/files", handle_files},
        {0},
    };
    static const struct http_api apis[] = {
        {.routes = routes, .refuse = http_reply_json_error},
        {.routes = files, .refuse = http_reply_json_error, .takes_uploads = true},
    };
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        http_server_add_api(server, &apis[i], pool);
}
