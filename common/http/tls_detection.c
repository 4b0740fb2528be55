#include "common/http/tls_detection.h"

#include "support/timer.h"

#include <sys/socket.h>

enum {
    TLS_HANDSHAKE_RECORD = 22 /* a control character, with which no HTTP request starts */
};

struct undetected_socket {
    struct connection_group *group;
    const struct http_tls *tls;
    struct event *readable;
    LIST_ENTRY(undetected_socket) link;
};

/* Frees the record, and returns its descriptor. */
static int release(struct undetected_socket *socket)
{
    int fd = event_get_fd(socket->readable);
    LIST_REMOVE(socket, link);
    event_free(socket->readable);
    free(socket);
    return fd;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    const struct undetected_socket socket = *(struct undetected_socket *)arg;
    release(arg);
    unsigned char first;
    if (recv(fd, &first, 1, MSG_PEEK) == 1)
        connection_open(socket.group, fd, first == TLS_HANDSHAKE_RECORD ? socket.tls : NULL);
    else
        close(fd);
}

void tls_detection_start(struct undetected_sockets *sockets, struct connection_group *group,
                         const struct http_tls *tls, int fd)
{
    struct undetected_socket *socket = NEW(struct undetected_socket);
    socket->group = group;
    socket->tls = tls;
    socket->readable = memory_check(event_new(group->base, fd, EV_READ, on_readable, socket));
    LIST_INSERT_HEAD(sockets, socket, link);
    if (group->head_timeout_ms > 0)
        timer_start(socket->readable, group->head_timeout_ms);
    else
        event_add(socket->readable, NULL);
}

void tls_detection_close_all(struct undetected_sockets *sockets)
{
    for (struct undetected_socket *socket = LIST_FIRST(sockets), *next; socket; socket = next) {
        next = LIST_NEXT(socket, link);
        close(release(socket));
    }
}
