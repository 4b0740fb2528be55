#include "gateway/proxy/proxy.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "common/http/stream.h"
#include "gateway/proxy/failures.h"
#include "protocol/e2b/names.h"
#include "protocol/e2b/signed_url.h"
#include "protocol/secret.h"
#include "support/memory.h"

/*
 * The headers that are forwarded; is_forwarded_request_header adds a few more. All others are
 * dropped, so that no key or token reaches a sandbox, and a sandbox cannot instruct a browser.
 */
static const char *const request_headers[] = {
    "Content-Type",
    "Content-Encoding",
    "Expect",
    "Range",
    "Connect-Content-Encoding",
    "Connect-Timeout-Ms",
    "Keepalive-Ping-Interval",
    E2B_SANDBOX_PORT_HEADER,
};
static const char *const response_headers[] = {"Content-Type", "Content-Range",
                                               "Content-Disposition", "Accept-Ranges", "Allow"};

/* A client's request that has been forwarded to a sandbox, and is not completely answered yet. */
struct proxied {
    struct http_request *request;
    const struct sandbox_pool *pool;
    char sandbox_id[SANDBOX_ID_SIZE];
    struct http_exchange *exchange;
    struct http_stream *stream; /* NULL until the response begins */
};

/* Forwarding the response. */

static void proxied_free(void *arg)
{
    struct proxied *proxied = arg;
    http_exchange_free(proxied->exchange);
    free(proxied);
}

/*
 * Closes the connection to the sandbox, which interrupts a cell or discards an upload. The reply is
 * not a 502, because a client that has only half-closed would take that for its sandbox's death.
 */
static void on_client_left(void *arg)
{
    struct proxied *proxied = arg;
    http_reply_client_left(proxied->request);
    proxied_free(proxied);
}

static void on_response_head(void *arg, const struct http_head *head)
{
    struct proxied *proxied = arg;
    struct http_request *request = proxied->request;
    for (size_t i = 0; i < COUNT_OF(response_headers); i++) {
        const char *value = http_headers_find(&head->headers, response_headers[i]);
        if (value != NULL)
            http_set_header(request, response_headers[i], "%s", value);
    }
    http_set_header(request, "Content-Security-Policy", "sandbox");
    http_set_header(request, "X-Content-Type-Options", "nosniff");
    proxied->stream =
        http_stream_begin(request, head->status, head->body_length, proxied_free, proxied);
}

static void on_client_caught_up(void *arg)
{
    const struct proxied *proxied = arg;
    http_exchange_set_paused(proxied->exchange, false);
}

static void on_response_body(void *arg, struct evbuffer *bytes)
{
    struct proxied *proxied = arg;
    http_stream_write_buffer(proxied->stream, bytes);
    if (http_stream_is_behind(proxied->stream, on_client_caught_up))
        http_exchange_set_paused(proxied->exchange, true);
}

static void on_health_checked(void *arg, int status, const struct error *err)
{
    struct proxied *proxied = arg;
    if (err != NULL && err->kind == ERROR_UPSTREAM_GONE) {
        failures_reply_not_found(proxied->request, proxied->sandbox_id);
    } else {
        struct error why;
        error_set(&why, ERROR_SYSTEM, "its server closed the connection without a reply");
        failures_reply_error(proxied->request, &why);
    }
    proxied_free(proxied);
}

/*
 * Answers a request on which the sandbox's server has hung up. Usually the sandbox has died, which
 * the pool may not know yet. But the server may have dropped only this one connection, so the
 * sandbox counts as gone only if a health check finds no server either.
 */
static void explain_hang_up(struct proxied *proxied)
{
    static const struct http_client_observer observer = {.ended = on_health_checked};
    const struct sandbox *sandbox = sandbox_pool_find(proxied->pool, proxied->sandbox_id);
    if (sandbox == NULL) {
        failures_reply_not_found(proxied->request, proxied->sandbox_id);
        proxied_free(proxied);
        return;
    }
    const struct http_client_request check = {.method = HTTP_METHOD_GET, .target = "/health"};
    http_exchange_free(proxied->exchange);
    proxied->exchange = http_client_send(sandbox->upstream, check, &observer, proxied);
}

/*
 * Finishes the reply to the client. A response that has begun and is incomplete can only be broken
 * off. The SDKs then request /health, and learn from it whether the sandbox is gone.
 */
static void on_response_ended(void *arg, int status, const struct error *err)
{
    struct proxied *proxied = arg;
    if (err == NULL) {
        http_stream_end(proxied->stream, span_of(""));
    } else if (proxied->stream != NULL) {
        http_stream_abort(proxied->stream);
    } else if (err->kind == ERROR_UPSTREAM_GONE) {
        explain_hang_up(proxied);
        return;
    } else {
        failures_reply_error(proxied->request, err);
    }
    proxied_free(proxied);
}

/* Forwarding the request. */

static bool is_forwarded_request_header(const struct http_header *header)
{
    for (size_t i = 0; i < COUNT_OF(request_headers); i++)
        if (strcasecmp(header->name, request_headers[i]) == 0)
            return true;

    /* The SDKs use Basic authorization to name the user that a call runs as. It holds no secret. */
    if (strcasecmp(header->name, "Authorization") == 0)
        return strcasestr(header->value, "Basic ") == header->value;
    return strcasestr(header->name, "X-Metadata-") == header->name;
}

/* Forwards what has arrived of the body. While the sandbox is behind, the client must wait. */
static void forward_body(void *arg)
{
    const struct proxied *proxied = arg;
    if (http_exchange_is_behind(proxied->exchange))
        return;
    struct evbuffer *bytes = memory_check(evbuffer_new());
    bool is_last = http_body_take(proxied->request, bytes);
    http_exchange_write(proxied->exchange, bytes, is_last);
    evbuffer_free(bytes);
}

/* The sandbox's server knows the limits on bodies, so it is the one to answer an Expect header. */
static void on_continue(void *arg)
{
    const struct proxied *proxied = arg;
    http_body_continue(proxied->request);
}

/* Sends an authorized request to the sandbox's server. The reply to the client follows later. */
static void forward(const struct sandbox_pool *pool, const struct sandbox *sandbox,
                    struct http_request *request)
{
    static const struct http_client_observer observer = {
        .continued = on_continue,
        .caught_up = forward_body,
        .began = on_response_head,
        .received = on_response_body,
        .ended = on_response_ended,
    };
    AUTO(http_headers_free) struct http_headers headers = {0};
    for (size_t i = 0; i < request->headers->count; i++) {
        const struct http_header *header = &request->headers->items[i];
        if (is_forwarded_request_header(header))
            http_headers_add(&headers, header->name, span_of(header->value));
    }
    const char *separator = request->query[0] != '\0' ? "?" : "";
    AUTO(freep) char *target = text_format("%s%s%s", request->path, separator, request->query);
    const struct http_client_request forwarded = {
        .method = request->method,
        .target = target,
        .headers = &headers,
        .streams_body = true,
        .streamed_length = request->body_length,
    };

    struct proxied *proxied = NEW(struct proxied);
    proxied->request = request;
    proxied->pool = pool;
    memcpy(proxied->sandbox_id, sandbox->id, sizeof proxied->sandbox_id);
    proxied->exchange = http_client_send(sandbox->upstream, forwarded, &observer, proxied);
    http_on_client_left(request, on_client_left, proxied);
    http_body_listen(request, forward_body, proxied);
}

/* Authorization and routes. */

/* Which of a sandbox's tokens a route requires. */
enum token_kind {
    TOKEN_NONE,
    TOKEN_ACCESS,
    TOKEN_TRAFFIC,
};

static bool check_token(const struct sandbox *sandbox, struct http_request *request,
                        enum token_kind kind, struct error *err)
{
    if (kind == TOKEN_NONE)
        return true;
    const char *name = kind == TOKEN_ACCESS ? E2B_ACCESS_TOKEN_HEADER : E2B_TRAFFIC_TOKEN_HEADER;
    const char *token = kind == TOKEN_ACCESS ? sandbox->access_token : sandbox->traffic_token;
    if (!secret_equals(token, http_header(request, name)))
        return error_set(err, ERROR_UNAUTHENTICATED, "%s is missing, or is not this sandbox's",
                         name);
    return true;
}

/* Forwards a request to the sandbox that its headers name, if it has the required token. */
static bool authorize_and_forward(const struct sandbox_pool *pool, struct http_request *request,
                                  enum token_kind required, struct error *err)
{
    const char *id = http_header(request, E2B_SANDBOX_ID_HEADER);
    const char *port = http_header(request, E2B_SANDBOX_PORT_HEADER);
    if (id == NULL)
        return error_set(
            err, ERROR_INVALID,
            "the header E2b-Sandbox-Id is missing; with this gateway, unset E2B_DEBUG");
    const struct sandbox *sandbox = sandbox_pool_find(pool, id);
    if (sandbox == NULL) {
        failures_reply_not_found(request, id);
        return true;
    }
    if (port != NULL && strcmp(port, E2B_INTERPRETER_PORT) != 0 &&
        strcmp(port, E2B_WORKSPACE_PORT) != 0)
        return error_set(err, ERROR_UNSUPPORTED, "a sandbox's port %.20s cannot be reached", port);
    if (!check_token(sandbox, request, required, err))
        return false;
    forward(pool, sandbox, request);
    return true;
}

static bool handle_interpreter(void *pool, struct http_request *request, struct error *err)
{
    return authorize_and_forward(pool, request, TOKEN_TRAFFIC, err);
}

static bool handle_workspace(void *pool, struct http_request *request, struct error *err)
{
    return authorize_and_forward(pool, request, TOKEN_ACCESS, err);
}

/* The body of StreamInput stays open for as long as the user may type. */
static bool handle_stream_input(void *pool, struct http_request *request, struct error *err)
{
    http_body_allow_idle(request);
    return handle_workspace(pool, request, err);
}

/* Handles /metrics, which both of a sandbox's services have. The port header selects one. */
static bool handle_metrics(void *pool, struct http_request *request, struct error *err)
{
    const char *port = http_header(request, E2B_SANDBOX_PORT_HEADER);
    if (port != NULL && strcmp(port, E2B_WORKSPACE_PORT) == 0)
        return handle_workspace(pool, request, err);
    return handle_interpreter(pool, request, err);
}

/* Handles /health. A request that names no sandbox asks about the gateway itself. */
static bool handle_health(void *pool, struct http_request *request, struct error *err)
{
    if (http_header(request, E2B_SANDBOX_ID_HEADER) != NULL)
        return authorize_and_forward(pool, request, TOKEN_NONE, err);
    http_reply_json(request, span_of("\"OK\""));
    return true;
}

/*
 * Handles /files, which accepts a signed URL in place of the access token. A signed URL does not
 * name its sandbox, so the signature is tried against the token of each live sandbox.
 */
static bool handle_files(void *pool, struct http_request *request, struct error *err)
{
    const char *id = http_header(request, E2B_SANDBOX_ID_HEADER);
    bool has_token = http_header(request, E2B_ACCESS_TOKEN_HEADER) != NULL;
    if (has_token || (id != NULL && sandbox_pool_find(pool, id) == NULL))
        return handle_workspace(pool, request, err);

    const struct signed_url url = {
        .query = request->query,
        .is_write = request->method == HTTP_METHOD_POST,
    };
    const struct sandbox *signer = sandbox_pool_next(pool, NULL);
    while (signer != NULL && !signed_url_matches(url, signer->access_token))
        signer = sandbox_pool_next(pool, signer);
    if (signer == NULL)
        return signed_url_check(url, NULL, err); /* always fails, with the message that fits */
    if (!signed_url_check(url, signer->access_token, err))
        return false;
    forward(pool, signer, request);
    return true;
}

void proxy_add_routes(struct http_server *server, struct sandbox_pool *pool)
{
    static const struct http_route routes[] = {
        {HTTP_METHOD_POST, "/execute", handle_interpreter},
        {HTTP_METHOD_GET | HTTP_METHOD_POST | HTTP_METHOD_DELETE, "/contexts*", handle_interpreter},
        {HTTP_METHOD_GET, "/languages", handle_interpreter},
        {HTTP_METHOD_POST, "/process.Process/StreamInput", handle_stream_input},
        {HTTP_METHOD_POST, "/process.Process/*", handle_workspace},
        {HTTP_METHOD_POST, "/filesystem.Filesystem/*", handle_workspace},
        {HTTP_METHOD_GET | HTTP_METHOD_POST, "/envs", handle_workspace},
        {HTTP_METHOD_GET, "/metrics", handle_metrics},
        {HTTP_METHOD_GET, "/health", handle_health},
        {HTTP_METHOD_GET | HTTP_METHOD_POST, "/files", handle_files},
        {0},
    };
    static const struct http_api api = {
        .routes = routes, .refuse = http_reply_json_error, .streams_bodies = true};
    http_server_add_api(server, &api, pool);
}
