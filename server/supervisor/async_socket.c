#include "server/supervisor/async_socket.h"

#include "support/timer.h"

#include <zmq.h>

enum {
    /* Messages are read in batches, so that a flood on one socket cannot starve the event loop. */
    BATCH_MAX_MESSAGES = 128,
    BATCH_MAX_BYTES = 512 * 1024,
};

struct async_socket {
    void *zmq;
    struct event *readable;
    struct event *next_batch_timer;
    async_socket_reader *reader;
    void *arg;
    bool is_paused;
};

static void read_batch(evutil_socket_t fd, short what, void *arg)
{
    struct async_socket *socket = arg;
    ssize_t bytes = 0;
    for (int messages = 0; messages < BATCH_MAX_MESSAGES && bytes < BATCH_MAX_BYTES; messages++) {
        if (socket->is_paused)
            return;
        ssize_t size = socket->reader(socket->arg, socket->zmq);
        if (size < 0)
            return;
        bytes += size;
    }
    /*
     * Schedule another batch, since ZMQ_FD will not fire again for the messages that are left. A
     * timer runs after the loop has polled the other descriptors; event_active would run before.
     */
    timer_start(socket->next_batch_timer, 0);
}

bool async_socket_new(const struct supervisor *supervisor, int type, async_socket_reader *reader,
                      void *arg, struct async_socket **out, struct error *err)
{
    void *zmq = zmq_socket(supervisor->zmq, type);
    if (zmq == NULL)
        return error_errno(err, "cannot make a ZeroMQ socket");

    /* Queue without limit, because third-party kernels drop output when a subscriber stalls. */
    zmq_setsockopt(zmq, ZMQ_RCVHWM, &(int){0}, sizeof(int));
    if (type == ZMQ_SUB)
        zmq_setsockopt(zmq, ZMQ_SUBSCRIBE, "", 0);
    int fd = -1;
    zmq_getsockopt(zmq, ZMQ_FD, &fd, &(size_t){sizeof fd});

    struct async_socket *socket = NEW(struct async_socket);
    *socket = (struct async_socket){
        .zmq = zmq,
        .readable =
            memory_check(event_new(supervisor->base, fd, EV_READ | EV_PERSIST, read_batch, socket)),
        .next_batch_timer = timer_new(supervisor->base, read_batch, socket),
        .reader = reader,
        .arg = arg,
    };
    event_add(socket->readable, NULL);
    *out = socket;
    return true;
}

void async_socket_free(struct async_socket *socket)
{
    if (socket == NULL)
        return;
    event_free(socket->readable);
    event_free(socket->next_batch_timer);
    zmq_close(socket->zmq);
    free(socket);
}

void *async_socket_use(struct async_socket *socket)
{
    event_active(socket->readable, EV_READ, 0);
    return socket->zmq;
}

void async_socket_set_paused(struct async_socket *socket, bool is_paused)
{
    socket->is_paused = is_paused;
    if (is_paused) {
        event_del(socket->readable);
    } else {
        event_add(socket->readable, NULL);
        timer_start(socket->next_batch_timer, 0);
    }
}

void async_socket_read_now(struct async_socket *socket)
{
    read_batch(-1, 0, socket);
}

bool async_socket_has_input(struct async_socket *socket)
{
    int events = 0;
    zmq_getsockopt(async_socket_use(socket), ZMQ_EVENTS, &events, &(size_t){sizeof events});
    return (events & ZMQ_POLLIN) != 0;
}
