#include "gateway/egress/interceptor.h"

#include "common/http/forwarding.h"
#include "common/http/reply.h"
#include "common/http/server.h"
#include "gateway/egress/connection.h"
#include "support/memory.h"
#include "support/url.h"

enum {
    MAX_INTERCEPTORS = 64,
    MAX_HEADER_KB = 64,
};

struct interceptor {
    struct egress *egress;
    LIST_ENTRY(interceptor) link;
    char *name;
    struct certificate certificate;
    struct http_server *server;
    struct http_client *client;
};

/* Forwarding a request. */

/* The server must be the one that the headers are meant for, and must not send them back. */
static bool check_request(const struct interceptor *interceptor, const struct http_request *request,
                          struct error *err)
{
    const char *host = http_header(request, "Host");
    AUTO(freep) char *host_name = url_host_name(host != NULL ? host : "");
    if (http_headers_count(request->headers, "Host") != 1 ||
        strcmp(host_name, interceptor->name) != 0)
        return error_set(err, ERROR_FORBIDDEN, "its Host must be that name");
    if (request->method == HTTP_METHOD_CONNECT || request->target[0] != '/')
        return error_set(err, ERROR_FORBIDDEN, "it must ask for a path");
    if (strcmp(request->method_name, "TRACE") == 0)
        return error_set(err, ERROR_FORBIDDEN, "TRACE would send its headers back");
    return true;
}

static bool add_rule_headers(const struct interceptor *interceptor, struct http_headers *headers,
                             struct error *err)
{
    const struct egress_service *service = interceptor->egress->spec.service;
    json_t *wanted = ruleset_headers(interceptor->egress->ruleset, interceptor->name);
    const char *name;
    json_t *text;
    json_object_foreach(wanted, name, text) {
        AUTO(buffer_free) struct buffer value = {0};
        if (!service->fill_secrets(service->arg, json_string_value(text), &value, err))
            return error_wrap(err, "the header %s", name);
        http_headers_add(headers, name, span_trim(buffer_span(&value)));
    }
    return true;
}

static void add_own_headers(const struct http_request *request, struct http_headers *headers)
{
    const size_t rule_count = headers->count;
    for (size_t i = 0; i < request->headers->count; i++) {
        const struct http_header *header = &request->headers->items[i];
        const struct http_headers of_rule = {.items = headers->items, .count = rule_count};
        if (!http_is_hop_header(request->headers, header->name) &&
            http_headers_find(&of_rule, header->name) == NULL)
            http_headers_add(headers, header->name, span_of(header->value));
    }
    if (http_asks_for_websocket(request))
        http_add_websocket_headers(headers);
}

static void copy_response_headers(struct http_request *request, const struct http_head *response)
{
    for (size_t i = 0; i < response->headers.count; i++) {
        const struct http_header *header = &response->headers.items[i];
        if (http_is_end_to_end_response_header(response, header->name))
            http_set_header(request, header->name, "%s", header->value);
    }
    http_confirm_upgrade(request, response);
}

static void on_forwarded(struct http_forwarding *forwarding, const struct error *failure)
{
    if (failure != NULL) {
        AUTO(freep) char *text = text_format("The server has not answered: %s\n", failure->text);
        http_reply_text(forwarding->request, HTTP_STATUS_BAD_GATEWAY, text);
    }
    free(forwarding);
}

static void refuse(const struct interceptor *interceptor, struct http_request *request, int status,
                   const struct error *why)
{
    AUTO(freep)
    char *message = text_format("Refused a request to %s: %s", interceptor->name, why->text);
    egress_report(interceptor->egress, "%s", message);
    http_reply_text(request, status, message);
}

static bool handle_request(void *arg, struct http_request *request, struct error *err)
{
    const struct interceptor *interceptor = arg;
    AUTO(http_headers_free) struct http_headers headers = {0};
    if (!check_request(interceptor, request, err)) {
        refuse(interceptor, request, HTTP_STATUS_FORBIDDEN, err);
        return true;
    }
    if (!add_rule_headers(interceptor, &headers, err)) {
        refuse(interceptor, request, HTTP_STATUS_BAD_GATEWAY, err);
        return true;
    }
    add_own_headers(request, &headers);

    struct http_forwarding *forwarding = NEW(struct http_forwarding);
    *forwarding = (struct http_forwarding){
        .request = request, .copy_response_headers = copy_response_headers, .ended = on_forwarded};
    const struct http_client_request message = {
        .target = request->target,
        .headers = &headers,
        .may_upgrade = http_asks_for_websocket(request),
        .may_repeat =
            request->body_length == 0 && (request->method & (HTTP_METHOD_GET | HTTP_METHOD_HEAD)),
    };
    http_body_continue(request);
    http_forward(forwarding, interceptor->client, message);
    return true;
}

/* Making and freeing. */

static bool serves_any_host(void *arg, const struct http_request *request)
{
    return true;
}

static int connect_upstream(void *arg)
{
    struct interceptor *interceptor = arg;
    return connection_open_upstream(interceptor->egress, interceptor);
}

static struct interceptor *interceptor_new(struct egress *egress, const char *name)
{
    static const struct http_route routes[] = {{HTTP_METHOD_ANY, "*", handle_request}, {0}};
    static const struct http_api api = {
        .routes = routes, .serves_host = serves_any_host, .streams_bodies = true};
    struct event_base *base = egress->spec.service->base;
    struct interceptor *interceptor = NEW(struct interceptor);
    *interceptor = (struct interceptor){
        .egress = egress,
        .name = text_copy(name),
        .server = http_server_new(
            base, (struct http_settings){.max_header_kb = MAX_HEADER_KB, .has_fixed_sizes = true}),
        .client = http_client_new_with_connector(base, name, connect_upstream, interceptor),
    };
    http_server_add_api(interceptor->server, &api, interceptor);
    LIST_INSERT_HEAD(&egress->interceptors, interceptor, link);
    return interceptor;
}

static void interceptor_free(struct interceptor *interceptor)
{
    LIST_REMOVE(interceptor, link);
    connections_free(interceptor->egress, interceptor);
    struct error why;
    error_set(&why, ERROR_UNAVAILABLE, "the connection was cut");
    http_client_end_all(interceptor->client, &why);
    http_server_free(interceptor->server);
    http_client_free(interceptor->client);
    certificate_free(&interceptor->certificate);
    free(interceptor->name);
    free(interceptor);
}

static struct interceptor *find(const struct egress *egress, const char *name)
{
    struct interceptor *interceptor;
    LIST_FOREACH(interceptor, &egress->interceptors, link)
        if (strcmp(interceptor->name, name) == 0)
            break;
    return interceptor;
}

/* At the limit, frees the oldest interceptor that the sandbox has no connection to. */
static bool make_room(struct egress *egress, struct error *err)
{
    int count = 0;
    struct interceptor *unused = NULL;
    struct interceptor *interceptor;
    LIST_FOREACH(interceptor, &egress->interceptors, link) {
        count++;
        if (!connections_use(egress, interceptor))
            unused = interceptor;
    }
    if (count < MAX_INTERCEPTORS)
        return true;
    if (unused == NULL)
        return error_set(err, ERROR_LIMIT,
                         "a sandbox may be connected to %d names with rules at most",
                         MAX_INTERCEPTORS);
    interceptor_free(unused);
    return true;
}

static bool update_certificate(struct interceptor *interceptor, struct error *err)
{
    struct certificate *certificate = &interceptor->certificate;
    if (certificate->x509 != NULL && !certificate_needs_renewal(certificate->x509))
        return true;
    certificate_free(certificate);
    if (egress_service_issue(interceptor->egress->spec.service, interceptor->name, certificate,
                             err))
        return true;
    certificate_free(certificate);
    return false;
}

bool interceptor_accept(struct egress *egress, const char *name, struct interceptor **interceptor,
                        int *fd, struct error *err)
{
    *interceptor = find(egress, name);
    if (*interceptor == NULL) {
        if (!make_room(egress, err))
            return false;
        *interceptor = interceptor_new(egress, name);
    }
    if (!update_certificate(*interceptor, err))
        return false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(err, "the gateway cannot open another connection");
    http_server_serve_socket((*interceptor)->server, ends[0]);
    *fd = ends[1];
    return true;
}

BIO *interceptor_add_tls(const struct interceptor *interceptor, BIO *socket)
{
    return egress_service_accept_tls(interceptor->egress->spec.service, &interceptor->certificate,
                                     socket);
}

const char *interceptor_name(const struct interceptor *interceptor)
{
    return interceptor->name;
}

void interceptors_apply_new_rules(struct egress *egress)
{
    for (struct interceptor *each = LIST_FIRST(&egress->interceptors), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        if (ruleset_headers(egress->ruleset, each->name) == NULL ||
            !ruleset_may_resolve(egress->ruleset, each->name))
            interceptor_free(each);
    }
}

void interceptors_free(struct egress *egress)
{
    for (struct interceptor *each = LIST_FIRST(&egress->interceptors), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        interceptor_free(each);
    }
}
