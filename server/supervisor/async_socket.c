#include "server/supervisor/async_socket.h"

#include "support/memory.h"

#include <zmq.h>

/* A flood on one channel must leave turns for every other context and connection. */
enum {
    TURN_MESSAGES = 128,
    TURN_BYTES = 512 * 1024,
    RECONNECT_MS = 1, /* we connect before the kernel listens, and ZeroMQ would wait 100 ms */
    RECONNECT_MAX_MS = 2,
};

struct channel {
    void *socket;
    struct event *readable;
    struct event *next_turn;
    channel_reader *reader;
    void *arg;
};

/* ZMQ_FD fires once for any number of messages, so what one turn leaves needs a turn booked. */
static void take_turn(evutil_socket_t fd, short what, void *arg)
{
    struct channel *channel = arg;
    ssize_t bytes = 0;
    for (int messages = 0; messages < TURN_MESSAGES && bytes < TURN_BYTES; messages++) {
        ssize_t size = channel->reader(channel->arg, channel->socket);
        if (size < 0)
            return;
        bytes += size;
    }
    /* A timer runs after the loop has polled again; an activated event would run before that. */
    evtimer_add(channel->next_turn, &(struct timeval){0});
}

bool channel_new(const struct supervisor *supervisor, int type, channel_reader *reader, void *arg,
                 struct channel **out, struct error *err)
{
    void *socket = zmq_socket(supervisor->zmq, type);
    if (socket == NULL)
        return error_errno(err, "cannot make a ZeroMQ socket");

    /* Stock kernels drop messages when their subscriber stalls, so it never does. */
    zmq_setsockopt(socket, ZMQ_RCVHWM, &(int){0}, sizeof(int));
    zmq_setsockopt(socket, ZMQ_RECONNECT_IVL, &(int){RECONNECT_MS}, sizeof(int));
    zmq_setsockopt(socket, ZMQ_RECONNECT_IVL_MAX, &(int){RECONNECT_MAX_MS}, sizeof(int));
    if (type == ZMQ_SUB)
        zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "", 0);
    int fd = -1;
    zmq_getsockopt(socket, ZMQ_FD, &fd, &(size_t){sizeof fd});

    struct channel *channel = NEW(struct channel);
    *channel = (struct channel){
        .socket = socket,
        .readable =
            memory_check(event_new(supervisor->base, fd, EV_READ | EV_PERSIST, take_turn, channel)),
        .next_turn = memory_check(evtimer_new(supervisor->base, take_turn, channel)),
        .reader = reader,
        .arg = arg,
    };
    event_add(channel->readable, NULL);
    *out = channel;
    return true;
}

void channel_free(struct channel *channel)
{
    if (channel == NULL)
        return;
    event_free(channel->readable);
    event_free(channel->next_turn);
    zmq_close(channel->socket);
    free(channel);
}

void *channel_use(struct channel *channel)
{
    event_active(channel->readable, EV_READ, 0);
    return channel->socket;
}

void channel_catch_up(struct channel *channel)
{
    take_turn(-1, 0, channel);
}

bool channel_has_input(struct channel *channel)
{
    int events = 0;
    zmq_getsockopt(channel_use(channel), ZMQ_EVENTS, &events, &(size_t){sizeof events});
    return (events & ZMQ_POLLIN) != 0;
}
