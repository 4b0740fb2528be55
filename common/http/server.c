#include "common/http/server.h"

#include "common/http/connection.h"
#include "common/http/dispatch.h"
#include "common/http/tls_detection.h"
#include "support/log.h"
#include "support/timer.h"

#include <event2/listener.h>
#include <malloc.h>

enum {
    ACCEPT_PAUSE_MS = 100,
    TRIM_DELAY_MS = 5000,
};

struct http_server {
    struct connection_group group;
    struct http_settings settings;
    struct router router;
    struct router virtual_hosts;
    struct undetected_sockets undetected_sockets;
    struct evconnlistener *listeners[LISTENERS_MAX];
    size_t listener_count;
    struct event *resume_accepting;
    bool is_short_of_descriptors; /* so that a shortage is logged once, and not at every retry */
    struct event *trim;
};

/* Returns to the system the memory that large requests and replies have freed. */
static void trim_memory(evutil_socket_t fd, short what, void *arg)
{
    malloc_trim(0);
}

static void on_request(struct connection_group *group, struct http_request *request)
{
    struct http_server *server = CONTAINER_OF(group, struct http_server, group);
    if (!evtimer_pending(server->trim, NULL))
        timer_start(server->trim, TRIM_DELAY_MS);
    struct router host;
    if (router_find_virtual_host(&server->virtual_hosts, request, &host))
        dispatch_to_virtual_host(&server->settings, &host, request);
    else
        dispatch_request(&server->settings, &server->router, request);
}

void http_server_serve_socket(struct http_server *server, int fd)
{
    if (server->settings.tls != NULL)
        tls_detection_start(&server->undetected_sockets, &server->group, server->settings.tls, fd);
    else
        connection_open(&server->group, fd, NULL);
}

static void on_accepted(struct evconnlistener *listener, evutil_socket_t fd,
                        struct sockaddr *address, int address_size, void *arg)
{
    struct http_server *server = arg;
    server->is_short_of_descriptors = false;
    http_server_serve_socket(server, fd);
}

/* Without a free descriptor, the listener stays readable, and the loop would spin. */
static void on_accept_failed(struct evconnlistener *listener, void *arg)
{
    struct http_server *server = arg;
    if (!server->is_short_of_descriptors)
        log_line("cannot accept a connection: %s", strerror(errno));
    server->is_short_of_descriptors = true;
    evconnlistener_disable(listener);
    timer_start(server->resume_accepting, ACCEPT_PAUSE_MS);
}

static void resume_accepting(evutil_socket_t fd, short what, void *arg)
{
    struct http_server *server = arg;
    for (size_t i = 0; i < server->listener_count; i++)
        evconnlistener_enable(server->listeners[i]);
}

void http_server_accept(struct http_server *server, struct listeners *listeners)
{
    const unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC;
    for (size_t i = 0; i < listeners->count; i++) {
        server->listeners[i] = memory_check(evconnlistener_new(
            server->group.base, on_accepted, server, flags, 0, listeners->fds[i]));
        evconnlistener_set_error_cb(server->listeners[i], on_accept_failed);
    }
    server->listener_count = listeners->count;
    listeners->count = 0;
}

struct http_server *http_server_new(struct event_base *base, struct http_settings settings)
{
    struct http_server *server = NEW(struct http_server);
    server->settings = settings;
    server->group = (struct connection_group){
        .base = base,
        .max_header_kb = settings.max_header_kb,
        .has_fixed_sizes = settings.has_fixed_sizes,
        .head_timeout_ms = settings.header_timeout_ms,
        .body_timeout_ms = settings.body_timeout_ms,
        .handle = on_request,
    };
    server->resume_accepting = timer_new(base, resume_accepting, server);
    server->trim = timer_new(base, trim_memory, NULL);
    return server;
}

void http_server_free(struct http_server *server)
{
    tls_detection_close_all(&server->undetected_sockets);
    connection_group_close(&server->group);
    for (size_t i = 0; i < server->listener_count; i++)
        evconnlistener_free(server->listeners[i]);
    router_free(&server->router);
    router_free(&server->virtual_hosts);
    event_free(server->resume_accepting);
    event_free(server->trim);
    free(server);
}

void http_server_add_api(struct http_server *server, const struct http_api *api, void *arg)
{
    router_add(api->serves_host != NULL ? &server->virtual_hosts : &server->router, api, arg);
}

bool http_server_is_replying(const struct http_server *server)
{
    return connection_group_is_replying(&server->group);
}
