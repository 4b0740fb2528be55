#include "server/ports/ports.h"

#include "common/http/reply.h"
#include "common/http/tunnel.h"
#include "protocol/e2b/names.h"
#include "support/system.h"
#include "support/timer.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>

enum {
    MAX_ADDRESSES = 8,
    RETRY_FOR_MS = 1000,
    RETRY_INTERVAL_MS = 25,
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct addresses {
    union address items[MAX_ADDRESSES];
    size_t count;
};

/* A CONNECT that has not been answered yet. Its addresses are tried in turn, in rounds. */
struct dial {
    struct http_request *request;
    struct addresses addresses;
    size_t next_address;
    int64_t last_round_ms; /* no round starts after this time */
    int fd;                /* the socket that is connecting, or -1 */
    struct event *wait;    /* for that socket, or for the next round */
};

static void dial_free(struct dial *dial)
{
    event_free(dial->wait);
    closep(&dial->fd);
    free(dial);
}

static void fail(struct dial *dial, const struct error *err)
{
    http_reply_error(dial->request, err);
    dial_free(dial);
}

static void on_client_left(void *arg)
{
    struct dial *dial = arg;
    http_reply_client_left(dial->request);
    dial_free(dial);
}

static void try_next_address(evutil_socket_t fd, short what, void *arg);

static void on_connect_finished(evutil_socket_t fd, short what, void *arg)
{
    struct dial *dial = arg;
    int errnum = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
    if (errnum != 0) {
        try_next_address(-1, 0, dial);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    http_tunnel_to_socket(dial->request, take_fd(&dial->fd));
    dial_free(dial);
}

static void wait_for_next_round(struct dial *dial)
{
    if (system_monotonic_ms() > dial->last_round_ms) {
        struct error err;
        error_set(&err, ERROR_UPSTREAM_GONE, "Nothing listens on port %s", dial->request->id);
        fail(dial, &err);
        return;
    }
    dial->next_address = 0;
    evtimer_assign(dial->wait, dial->request->base, try_next_address, dial);
    timer_start(dial->wait, RETRY_INTERVAL_MS);
}

static void try_next_address(evutil_socket_t fd, short what, void *arg)
{
    struct dial *dial = arg;
    closep(&dial->fd);
    while (dial->next_address < dial->addresses.count) {
        const union address *address = &dial->addresses.items[dial->next_address++];
        dial->fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (dial->fd < 0) {
            struct error err;
            error_fill(&err, ERROR_UNAVAILABLE, errno, "Cannot open a socket");
            fail(dial, &err);
            return;
        }
        if (connect(dial->fd, &address->any, sizeof *address) == 0 || errno == EINPROGRESS) {
            event_assign(dial->wait, dial->request->base, dial->fd, EV_WRITE, on_connect_finished,
                         dial);
            event_add(dial->wait, NULL);
            return;
        }
        closep(&dial->fd);
    }
    wait_for_next_round(dial);
}

/* Starts to connect to the request's port on one of `addresses`. */
static bool start_dial(struct addresses addresses, struct http_request *request, struct error *err)
{
    char *end;
    long port = strtol(request->id, &end, 10);
    if (*end != '\0' || port < 1 || port > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "The port must be from 1 to %d", UINT16_MAX);

    for (size_t i = 0; i < addresses.count; i++)
        addresses.items[i].v4.sin_port = htons((uint16_t)port); /* IPv6 has it in the same place */

    struct dial *dial = NEW(struct dial);
    dial->addresses = addresses;
    dial->request = request;
    dial->last_round_ms = system_monotonic_ms() + RETRY_FOR_MS;
    dial->fd = -1;
    dial->wait = timer_new(request->base, try_next_address, dial);
    http_on_client_left(request, on_client_left, dial);
    try_next_address(-1, 0, dial);
    return true;
}

/* Linux lists 127.0.0.1 first. A program that was told "localhost" may listen on ::1 alone. */
static bool connect_to_any_address(void *arg, struct http_request *request, struct error *err)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return error_errno(err, "Cannot list the sandbox's addresses");
    struct addresses found = {0};
    for (struct ifaddrs *at = all; at != NULL && found.count < MAX_ADDRESSES; at = at->ifa_next) {
        int family = at->ifa_addr != NULL ? at->ifa_addr->sa_family : AF_UNSPEC;
        if (family == AF_INET)
            memcpy(&found.items[found.count++], at->ifa_addr, sizeof(struct sockaddr_in));
        else if (family == AF_INET6)
            memcpy(&found.items[found.count++], at->ifa_addr, sizeof(struct sockaddr_in6));
    }
    freeifaddrs(all);
    return start_dial(found, request, err);
}

static bool connect_to_wildcard(void *arg, struct http_request *request, struct error *err)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_addr.s_addr = inet_addr(CONNECT_HOST_WILDCARD),
    };
    return start_dial((struct addresses){.items[0].v4 = address, .count = 1}, request, err);
}

void ports_add_routes(struct http_server *server)
{
    static const struct http_route routes[] = {
        {HTTP_METHOD_CONNECT, CONNECT_HOST_ANY ":{id}", connect_to_any_address},
        {HTTP_METHOD_CONNECT, CONNECT_HOST_WILDCARD ":{id}", connect_to_wildcard},
        {0},
    };
    static const struct http_api api = {.routes = routes, .streams_bodies = true};
    http_server_add_api(server, &api, NULL);
}
