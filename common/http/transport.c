#include "common/http/transport.h"

#include "common/http/bytes.h"
#include "support/memory.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    LIBEVENT_READ_SIZE = 4096,

    /* An evbuffer rounds its allocations up to a power of two, with its own header inside. */
    LARGE_READ_SIZE = 256 * 1024 - 256,
    LARGE_WRITE_SIZE = 1024 * 1024,
};

/*
 * libevent 2.1 reads at most 4 KiB in each turn of the loop, which is several times too slow for an
 * upload. So when it has read that much, this reads more. It leaves errors for libevent to find.
 */
static void read_more(struct transport *transport)
{
    int fd = bufferevent_getfd(transport->socket);
    int waiting = 0;
    if (ioctl(fd, FIONREAD, &waiting) < 0 || waiting <= 0)
        return;
    size_t wanted = (size_t)MIN(waiting, LARGE_READ_SIZE);
    struct evbuffer_iovec room;
    if (evbuffer_reserve_space(transport->input, (ev_ssize_t)wanted, &room, 1) != 1)
        memory_exhausted();
    ssize_t size = read(fd, room.iov_base, wanted);
    room.iov_len = size > 0 ? (size_t)size : 0;
    evbuffer_commit_space(transport->input, &room, 1);
}

static void on_readable(struct bufferevent *socket, void *arg)
{
    struct transport *transport = arg;
    struct evbuffer *received = bufferevent_get_input(socket);
    size_t size = evbuffer_get_length(received);
    http_move_bytes(received, transport->input, size);
    if (size >= LIBEVENT_READ_SIZE && transport->tls == NULL)
        read_more(transport);
    transport->changed(transport->arg);
}

static void on_drained(struct bufferevent *socket, void *arg)
{
    struct transport *transport = arg;
    transport->changed(transport->arg);
}

static void on_ended(struct bufferevent *socket, short what, void *arg)
{
    struct transport *transport = arg;
    int errnum = what & BEV_EVENT_ERROR ? errno : 0;
    if (what & BEV_EVENT_CONNECTED)
        return; /* a TLS handshake has succeeded */
    if (transport->tls != NULL && (what & BEV_EVENT_ERROR)) {
        transport->has_eof = true;
        transport->read_errno = transport->write_errno = EPROTO;
    } else if (what & BEV_EVENT_READING) {
        transport->has_eof = true;
        transport->read_errno = errnum;
        if (transport->tls != NULL)
            bufferevent_enable(socket, EV_WRITE); /* with TLS, libevent has stopped writing too */
    } else {
        transport->write_errno = errnum != 0 ? errnum : ETIMEDOUT;
    }
    transport->changed(transport->arg);
}

void transport_open(struct transport *transport, struct event_base *base, int fd,
                    const struct http_tls *tls, void (*changed)(void *arg), void *arg)
{
    struct bufferevent *socket = memory_check(tls != NULL ? tls->accept(tls->arg, base, fd)
                                                          : bufferevent_socket_new(base, fd, 0));
    *transport = (struct transport){
        .socket = socket,
        .tls = tls,
        .input = memory_check(evbuffer_new()),
        .output = bufferevent_get_output(socket),
        .changed = changed,
        .arg = arg,
    };
    bufferevent_setcb(socket, on_readable, on_drained, on_ended, transport);
    bufferevent_set_max_single_write(socket, LARGE_WRITE_SIZE);
    bufferevent_set_timeouts(socket, NULL, &(struct timeval){.tv_sec = HTTP_IDLE_TIMEOUT_S});
    transport_set_reading(transport, true);
}

void transport_move(struct transport *from, struct transport *to, void (*changed)(void *arg),
                    void *arg)
{
    http_parser_free(&from->parser);
    *to = *from;
    *from = (struct transport){0};
    to->changed = changed;
    to->arg = arg;
    bufferevent_setcb(to->socket, on_readable, on_drained, on_ended, to);
}

void transport_end_output(struct transport *transport)
{
    if (transport->is_output_ended)
        return;
    transport->is_output_ended = true;
    if (transport->tls != NULL)
        transport->tls->send_close_notify(transport->socket);
    shutdown(bufferevent_getfd(transport->socket), SHUT_WR);
}

/* libevent closes a socket only in a later turn of the loop, so a plain one is closed here. */
void transport_close(struct transport *transport)
{
    if (transport->socket == NULL)
        return;
    int fd = bufferevent_getfd(transport->socket);
    bufferevent_disable(transport->socket, EV_READ | EV_WRITE);
    bufferevent_free(transport->socket);
    if (transport->tls == NULL)
        close(fd);
    evbuffer_free(transport->input);
    http_parser_free(&transport->parser);
    *transport = (struct transport){0};
}

void transport_set_reading(struct transport *transport, bool is_reading)
{
    if (is_reading == transport->is_reading || transport->has_eof)
        return;
    transport->is_reading = is_reading;
    if (is_reading)
        bufferevent_enable(transport->socket, EV_READ);
    else
        bufferevent_disable(transport->socket, EV_READ);
}

void transport_wake(struct transport *transport)
{
    bufferevent_trigger(transport->socket, EV_WRITE,
                        BEV_TRIG_IGNORE_WATERMARKS | BEV_TRIG_DEFER_CALLBACKS);
}

bool transport_peer_has_closed(const struct transport *transport)
{
    struct pollfd socket = {.fd = bufferevent_getfd(transport->socket), .events = POLLRDHUP};
    return transport->has_eof || poll(&socket, 1, 0) > 0;
}

void http_frame_body(struct evbuffer *out, struct evbuffer *bytes, bool is_chunked)
{
    size_t size = evbuffer_get_length(bytes);
    if (size == 0)
        return;
    if (is_chunked)
        evbuffer_add_printf(out, "%zx\r\n", size);
    http_move_bytes(bytes, out, size);
    if (is_chunked)
        evbuffer_add(out, "\r\n", 2);
}
