#include "gateway/proxy/services.h"

#include "common/http/reply.h"
#include "gateway/proxy/address.h"
#include "gateway/proxy/failures.h"
#include "gateway/proxy/forward.h"
#include "gateway/proxy/targets.h"
#include "protocol/e2b/events_url.h"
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
    "Accept",
    "Idempotency-Key",
    "Last-Event-ID",
};
static const char *const response_headers[] = {
    "Content-Type", "Content-Range",     "Content-Disposition", "Accept-Ranges",
    "Allow",        EXECUTION_ID_HEADER, EVENTS_URL_HEADER,
};

/* Forwarding. */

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

static void copy_response_headers(struct http_request *request, const struct http_head *response)
{
    for (size_t i = 0; i < COUNT_OF(response_headers); i++) {
        const char *value = http_headers_find(&response->headers, response_headers[i]);
        if (value != NULL)
            http_set_header(request, response_headers[i], "%s", value);
    }
    if (http_headers_find(&response->headers, EVENTS_URL_HEADER) != NULL)
        http_set_header(request, "Cache-Control", "no-store");
    http_set_header(request, "Content-Security-Policy", "sandbox");
    http_set_header(request, "X-Content-Type-Options", "nosniff");
}

/* Sends an authorized request to the sandbox's server. The reply to the client follows later. */
static void forward(const struct proxy *proxy, const struct sandbox *sandbox,
                    struct http_request *request)
{
    int port = address_of(request, proxy->domain).port;
    AUTO(http_headers_free) struct http_headers headers = {0};
    for (size_t i = 0; i < request->headers->count; i++) {
        const struct http_header *header = &request->headers->items[i];
        if (is_forwarded_request_header(header))
            http_headers_add(&headers, header->name, span_of(header->value));
    }
    if (port != 0) {
        AUTO(freep) char *number = text_format("%d", port);
        http_headers_add(&headers, E2B_SANDBOX_PORT_HEADER, span_of(number));
    }
    if (strcmp(request->path, "/execute") == 0 || text_starts_with(request->path, "/executions")) {
        AUTO(freep) char *key = events_url_key(sandbox->record.traffic_token);
        http_headers_add(&headers, EVENTS_URL_KEY_HEADER, span_of(key));
        http_headers_add(&headers, E2B_SANDBOX_ID_HEADER, span_of(sandbox->record.id));
    }
    const char *separator = request->query[0] != '\0' ? "?" : "";
    AUTO(freep) char *target = text_format("%s%s%s", request->path, separator, request->query);
    const struct forward_options options = {
        .pool = proxy->pool,
        .sandbox = sandbox,
        .message = {.target = target, .headers = &headers},
        .copy_response_headers = copy_response_headers,
    };
    forward_request(request, options);
}

/* Authorization and routes. */

/* Which of a sandbox's tokens a route requires. */
enum token_kind {
    TOKEN_NONE,
    TOKEN_ACCESS,
    TOKEN_TRAFFIC,
};

static bool check_token(const struct sandbox_record *record, struct http_request *request,
                        enum token_kind kind, struct error *err)
{
    if (kind == TOKEN_NONE)
        return true;
    const char *name = kind == TOKEN_ACCESS ? E2B_ACCESS_TOKEN_HEADER : E2B_TRAFFIC_TOKEN_HEADER;
    const char *token = kind == TOKEN_ACCESS ? record->access_token : record->traffic_token;
    if (!secret_equals(token, http_header(request, name)))
        return error_set(err, ERROR_UNAUTHENTICATED, "%s is missing, or is not this sandbox's",
                         name);
    return true;
}

/*
 * Returns true if a request names a sandbox, by its id or by its access token alone. After
 * `connect`, older SDKs such as Python's 2.20 send only the token to E2B_SANDBOX_URL.
 */
static bool names_sandbox(const struct proxy *proxy, const struct http_request *request)
{
    return address_of(request, proxy->domain).id[0] != '\0' ||
           http_header(request, E2B_ACCESS_TOKEN_HEADER) != NULL;
}

/* Returns the sandbox that has the request's access token, or NULL. */
static const struct sandbox_record *find_by_access_token(const struct proxy *proxy,
                                                         const struct http_request *request)
{
    const char *token = http_header(request, E2B_ACCESS_TOKEN_HEADER);
    const struct sandbox_record *record = targets_next(proxy, NULL);
    while (record != NULL && !secret_equals(record->access_token, token))
        record = targets_next(proxy, record);
    return record;
}

/* Forwards a request to the sandbox that it names, if it has the required token. */
static bool authorize_and_forward(const struct proxy *proxy, struct http_request *request,
                                  enum token_kind required, struct error *err)
{
    if (!names_sandbox(proxy, request))
        return error_set(
            err, ERROR_INVALID,
            "the header E2b-Sandbox-Id is missing; with this gateway, unset E2B_DEBUG");
    const struct sandbox_address address = address_of(request, proxy->domain);
    const struct sandbox_record *record = address.id[0] != '\0'
                                              ? targets_find(proxy, address.id)
                                              : find_by_access_token(proxy, request);
    if (record == NULL) {
        targets_reply_missing(proxy, address.id, request);
        return true;
    }
    if (!check_token(record, request, required, err))
        return false;
    targets_wake(proxy, record, request, forward);
    return true;
}

static bool handle_interpreter(void *proxy, struct http_request *request, struct error *err)
{
    return authorize_and_forward(proxy, request, TOKEN_TRAFFIC, err);
}

static bool handle_workspace(void *proxy, struct http_request *request, struct error *err)
{
    return authorize_and_forward(proxy, request, TOKEN_ACCESS, err);
}

/* The body of StreamInput stays open for as long as the user may type. */
static bool handle_stream_input(void *proxy, struct http_request *request, struct error *err)
{
    http_body_allow_idle(request);
    return handle_workspace(proxy, request, err);
}

/* Handles /metrics, which both of a sandbox's services have. The port selects one. */
static bool handle_metrics(void *arg, struct http_request *request, struct error *err)
{
    const struct proxy *proxy = arg;
    if (address_of(request, proxy->domain).port == address_parse_port(span_of(E2B_WORKSPACE_PORT)))
        return handle_workspace(arg, request, err);
    return handle_interpreter(arg, request, err);
}

/* Handles /health. A request that names no sandbox asks about the gateway itself. */
static bool handle_health(void *arg, struct http_request *request, struct error *err)
{
    const struct proxy *proxy = arg;
    if (names_sandbox(proxy, request))
        return authorize_and_forward(proxy, request, TOKEN_NONE, err);
    http_reply_json(request, span_of("\"OK\""));
    return true;
}

/*
 * Handles /files, which accepts a signed URL in place of the access token. A signed URL need not
 * name its sandbox; the signature is then tried against the token of each sandbox.
 */
static bool handle_files(void *arg, struct http_request *request, struct error *err)
{
    const struct proxy *proxy = arg;
    const struct sandbox_address address = address_of(request, proxy->domain);
    const struct sandbox_record *signer = targets_find(proxy, address.id);
    bool has_token = http_header(request, E2B_ACCESS_TOKEN_HEADER) != NULL;
    if (has_token || (address.id[0] != '\0' && signer == NULL))
        return handle_workspace(arg, request, err);

    const struct signed_url url = {
        .query = request->query,
        .is_write = request->method == HTTP_METHOD_POST,
    };
    if (signer == NULL) {
        signer = targets_next(proxy, NULL);
        while (signer != NULL && !signed_url_matches(url, signer->access_token))
            signer = targets_next(proxy, signer);
    }
    if (signer == NULL)
        return signed_url_check(url, NULL, err); /* always fails, with the message that fits */
    if (!signed_url_check(url, signer->access_token, err))
        return false;
    targets_wake(proxy, signer, request, forward);
    return true;
}

/* Handles an execution's events, for which a signed URL takes the place of all headers. */
static bool handle_events(void *proxy, struct http_request *request, struct error *err)
{
    AUTO(freep) char *sandbox_id = NULL;
    if (!http_parameter(request, EVENTS_URL_SANDBOX_PARAMETER, &sandbox_id, err))
        return false;
    if (sandbox_id == NULL)
        return handle_interpreter(proxy, request, err);
    const struct sandbox_record *record = targets_find(proxy, sandbox_id);
    if (record == NULL) {
        targets_reply_missing(proxy, sandbox_id, request);
        return true;
    }
    if (!events_url_check(request->id, request->query, record->traffic_token, err))
        return false;
    targets_wake(proxy, record, request, forward);
    return true;
}

const struct http_route services_routes[] = {
    {HTTP_METHOD_POST, "/execute", handle_interpreter},
    {HTTP_METHOD_GET, "/executions/{id}/events", handle_events},
    {HTTP_METHOD_GET | HTTP_METHOD_POST | HTTP_METHOD_DELETE, "/executions*", handle_interpreter},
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
