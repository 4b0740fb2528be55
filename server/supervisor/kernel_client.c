#include "server/supervisor/kernel_client.h"

#include "server/supervisor/async_socket.h"
#include "support/log.h"
#include "support/memory.h"

#include <zmq.h>

enum {
    LINKED_CHANNELS = CHANNEL_STDIN + 1,
    READ_AHEAD_MESSAGES = 16,
};

struct link {
    struct session session;
    struct lane {
        struct link *link;
        enum channel_name name;
        struct channel *channel;
    } lanes[LINKED_CHANNELS];
    struct channel *monitor;
    bool may_pause;
    const struct link_observer *observer;
    void *arg;
};

static ssize_t read_message(void *arg, void *socket)
{
    struct lane *lane = arg;
    struct link *link = lane->link;
    AUTO(message_freep) struct message *message = NULL;
    struct error err;
    enum receipt receipt = message_receive(socket, &link->session.signer, &message, &err);
    if (receipt == RECEIPT_NONE)
        return -1;
    if (receipt == RECEIPT_DROPPED) {
        log_line("dropped a message from a kernel: %s", err.text);
        return 0;
    }
    /* What was printed before a prompt comes on another socket. */
    if (lane->name == CHANNEL_STDIN)
        channel_catch_up(link->lanes[CHANNEL_IOPUB].channel);
    link->observer->received(link->arg, lane->name, message);
    return (ssize_t)message->content.size;
}

/* The monitor reports nothing but disconnections, each in two frames. */
static ssize_t read_monitor(void *arg, void *socket)
{
    struct link *link = arg;
    if (zmq_recv(socket, NULL, 0, ZMQ_DONTWAIT) < 0)
        return -1;
    zmq_recv(socket, NULL, 0, ZMQ_DONTWAIT);
    link->observer->hung_up(link->arg);
    return 0;
}

static bool monitor_iopub(struct link *link, const struct supervisor *supervisor, struct error *err)
{
    AUTO(freep) char *endpoint = text_format("inproc://%s", link->session.id);
    if (!channel_new(supervisor, ZMQ_PAIR, read_monitor, link, &link->monitor, err))
        return false;
    void *iopub = channel_use(link->lanes[CHANNEL_IOPUB].channel);
    if (zmq_socket_monitor(iopub, endpoint, ZMQ_EVENT_DISCONNECTED) < 0 ||
        zmq_connect(channel_use(link->monitor), endpoint) < 0)
        return error_errno(err, "cannot monitor a ZeroMQ socket");
    return true;
}

static bool connect_lanes(struct link *link, const struct supervisor *supervisor,
                          const struct connection *connection, struct error *err)
{
    for (enum channel_name name = 0; name <= CHANNEL_STDIN; name++) {
        struct lane *lane = &link->lanes[name];
        *lane = (struct lane){.link = link, .name = name};
        int type = name == CHANNEL_IOPUB ? ZMQ_SUB : ZMQ_DEALER;
        if (!channel_new(supervisor, type, read_message, lane, &lane->channel, err) ||
            (name == CHANNEL_IOPUB && !monitor_iopub(link, supervisor, err)))
            return false;

        if (type == ZMQ_SUB && link->may_pause)
            zmq_setsockopt(channel_use(lane->channel), ZMQ_RCVHWM, &(int){READ_AHEAD_MESSAGES},
                           sizeof(int));

        /* A kernel sends its prompts to whoever has the shell's routing id. */
        if (type == ZMQ_DEALER)
            zmq_setsockopt(channel_use(lane->channel), ZMQ_ROUTING_ID, link->session.id,
                           strlen(link->session.id));
        AUTO(freep) char *endpoint = connection_endpoint(connection, name);
        if (zmq_connect(channel_use(lane->channel), endpoint) < 0)
            return error_errno(err, "cannot connect to %s", endpoint);
    }
    return true;
}

bool link_new(const struct supervisor *supervisor, const struct connection *connection,
              bool may_pause, const struct link_observer *observer, void *arg, struct link **out,
              struct error *err)
{
    struct link *link = NEW(struct link);
    link->may_pause = may_pause;
    link->observer = observer;
    link->arg = arg;
    session_init(&link->session, connection);
    if (!connect_lanes(link, supervisor, connection, err)) {
        link_free(link);
        return false;
    }
    *out = link;
    return true;
}

void link_free(struct link *link)
{
    if (link == NULL)
        return;

    /* ZeroMQ's I/O thread would block for good on an event that it has nobody to send to. */
    if (link->monitor != NULL)
        zmq_socket_monitor(channel_use(link->lanes[CHANNEL_IOPUB].channel), NULL, 0);
    channel_free(link->monitor);
    for (size_t i = 0; i < LINKED_CHANNELS; i++)
        channel_free(link->lanes[i].channel);
    free(link);
}

bool link_send(struct link *link, enum channel_name channel, const char *type,
               struct message message, char id[MESSAGE_ID_SIZE], struct error *err)
{
    void *socket = channel_use(link->lanes[channel].channel);
    if (!session_send(&link->session, socket, type, message, err))
        return false;
    memcpy(id, link->session.last_message_id, MESSAGE_ID_SIZE);
    return true;
}

bool link_has_input(struct link *link)
{
    return channel_has_input(link->lanes[CHANNEL_IOPUB].channel) ||
           channel_has_input(link->lanes[CHANNEL_SHELL].channel);
}
