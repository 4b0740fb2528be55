#include "gateway/proxy/proxy.h"

#include "common/http/reply.h"
#include "gateway/proxy/address.h"
#include "gateway/proxy/ports.h"
#include "gateway/proxy/services.h"
#include "protocol/e2b/names.h"

static bool is_for_service_by_host(void *arg, const struct http_request *request)
{
    const struct proxy *proxy = arg;
    struct sandbox_address address;
    return address_from_host(http_header(request, "Host"), proxy->domain, &address) &&
           address_is_service_port(address.port);
}

static bool is_for_port_by_host(void *arg, const struct http_request *request)
{
    const struct proxy *proxy = arg;
    struct sandbox_address address;
    return address_from_host(http_header(request, "Host"), proxy->domain, &address) &&
           !address_is_service_port(address.port);
}

static bool is_for_port_by_headers(const struct http_request *request)
{
    const char *port = http_header(request, E2B_SANDBOX_PORT_HEADER);
    return port != NULL && !address_is_service_port(address_parse_port(span_of(port))) &&
           http_header(request, E2B_SANDBOX_ID_HEADER) != NULL;
}

/* A preview takes requests from any web page, except from a page of another sandbox. */
static bool check_preview_origin(void *arg, struct http_request *request, struct error *err)
{
    const struct proxy *proxy = arg;
    const char *origin = http_header(request, "Origin");
    struct sandbox_address from;
    struct sandbox_address to;
    if (address_from_origin(origin, proxy->domain, &from) &&
        address_from_host(http_header(request, "Host"), proxy->domain, &to) &&
        strcmp(from.id, to.id) != 0)
        return error_set(err, ERROR_FORBIDDEN, "Origin %.200s belongs to another sandbox", origin);
    return true;
}

void proxy_add_routes(struct http_server *server, struct proxy *proxy)
{
    static const struct http_route preview_routes[] = {
        {HTTP_METHOD_ANY, "*", ports_forward_by_host},
        {0},
    };
    static const struct http_route header_routes[] = {
        {HTTP_METHOD_ANY, "*", ports_forward_by_headers},
        {0},
    };
    static const struct http_api services_by_headers = {
        .routes = services_routes,
        .refuse = http_reply_json_error,
        .streams_bodies = true,
    };
    static const struct http_api ports_by_headers = {
        .routes = header_routes,
        .refuse = http_reply_json_error,
        .claims = is_for_port_by_headers,
        .requires_claim = true,
        .streams_bodies = true,
    };
    static const struct http_api services_by_host = {
        .routes = services_routes,
        .refuse = http_reply_json_error,
        .serves_host = is_for_service_by_host,
        .check_head = check_preview_origin,
        .streams_bodies = true,
    };
    static const struct http_api ports_by_host = {
        .routes = preview_routes,
        .refuse = http_reply_json_error,
        .serves_host = is_for_port_by_host,
        .check_head = check_preview_origin,
        .streams_bodies = true,
    };
    http_server_add_api(server, &services_by_headers, proxy);
    http_server_add_api(server, &ports_by_headers, proxy);
    http_server_add_api(server, &services_by_host, proxy);
    http_server_add_api(server, &ports_by_host, proxy);
}
