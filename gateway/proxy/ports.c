#include "gateway/proxy/ports.h"

#include "gateway/proxy/address.h"
#include "gateway/proxy/failures.h"
#include "gateway/proxy/forward.h"
#include "gateway/proxy/port_headers.h"
#include "gateway/proxy/targets.h"
#include "protocol/e2b/names.h"
#include "protocol/secret.h"
#include "support/memory.h"

#define PORT_PLACEHOLDER "${PORT}"

static bool check_traffic_token(const struct sandbox_record *record,
                                const struct http_request *request, struct error *err)
{
    if (!record->spec.ports.needs_token ||
        secret_equals(record->traffic_token, http_header(request, E2B_TRAFFIC_TOKEN_HEADER)))
        return true;
    return error_set(err, ERROR_FORBIDDEN,
                     "this sandbox allows no public traffic, and " E2B_TRAFFIC_TOKEN_HEADER
                     " is missing or is not its token");
}

/* Returns `mask` with the port in place of each ${PORT}. The caller frees it. */
static char *fill_in_port(const char *mask, int port)
{
    struct buffer host = {0};
    for (const char *at = strstr(mask, PORT_PLACEHOLDER); at; at = strstr(mask, PORT_PLACEHOLDER)) {
        buffer_printf(&host, "%.*s%d", (int)(at - mask), mask, port);
        mask = at + strlen(PORT_PLACEHOLDER);
    }
    buffer_add_text(&host, mask);
    return buffer_text(&host);
}

static void forward(const struct proxy *proxy, const struct sandbox *sandbox,
                    struct http_request *request, response_header_copier *copy_response_headers)
{
    struct forward_options options = {
        .pool = proxy->pool,
        .sandbox = sandbox,
        .port = address_of(request, proxy->domain).port,
        .copy_response_headers = copy_response_headers,
    };
    const struct port_settings *settings = &options.sandbox->record.spec.ports;
    AUTO(http_headers_free) struct http_headers headers = {0};
    port_headers_of_request(proxy, options.sandbox, request, &headers);
    AUTO(freep) char *masked_host = NULL;
    if (settings->host_mask != NULL)
        masked_host = fill_in_port(settings->host_mask, options.port);
    AUTO(freep)
    char *tunnel_target = text_format(
        "%s:%d", settings->hides_loopback ? CONNECT_HOST_WILDCARD : CONNECT_HOST_ANY, options.port);

    options.message = (struct http_client_request){
        .target = request->target,
        .headers = &headers,
        .host = masked_host != NULL ? masked_host : http_header(request, "Host"),
        .tunnel_target = tunnel_target,
        .may_upgrade = http_asks_for_websocket(request),
    };
    http_body_continue(request); /* many small servers would never answer an Expect header */
    forward_request(request, options);
}

static void forward_to_preview(const struct proxy *proxy, const struct sandbox *sandbox,
                               struct http_request *request)
{
    forward(proxy, sandbox, request, port_headers_copy_for_preview);
}

static void forward_from_own_origin(const struct proxy *proxy, const struct sandbox *sandbox,
                                    struct http_request *request)
{
    forward(proxy, sandbox, request, port_headers_copy_for_own_origin);
}

static bool authorize_and_forward(const struct proxy *proxy, struct http_request *request,
                                  target_forwarder *forwarder, struct error *err)
{
    const struct sandbox_address address = address_of(request, proxy->domain);
    if (address.port == 0)
        return error_set(err, ERROR_INVALID, "the port must be a number from 1 to 65535");
    if (request->method == HTTP_METHOD_CONNECT || request->target[0] != '/')
        return error_set(err, ERROR_INVALID, "a sandbox's port takes only requests for a path");
    const struct sandbox_record *record = targets_find(proxy, address.id);
    if (record == NULL) {
        failures_reply_not_found(request, address.id);
        return true;
    }
    if (!check_traffic_token(record, request, err))
        return false;
    targets_wake(proxy, record, request, forwarder);
    return true;
}

bool ports_forward_by_host(void *proxy, struct http_request *request, struct error *err)
{
    return authorize_and_forward(proxy, request, forward_to_preview, err);
}

bool ports_forward_by_headers(void *proxy, struct http_request *request, struct error *err)
{
    return authorize_and_forward(proxy, request, forward_from_own_origin, err);
}
