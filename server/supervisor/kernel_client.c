#include "server/supervisor/kernel_client.h"

#include "server/supervisor/async_socket.h"
#include "support/log.h"
#include "support/memory.h"

#include <zmq.h>

enum {
    CLIENT_CHANNEL_COUNT = CHANNEL_STDIN + 1, /* all channels except the heartbeat */

    /* ZeroMQ doubles the interval between attempts, up to a maximum. Its default is 100 ms. */
    RECONNECT_MS = 1,
    EARLY_RECONNECT_MAX_MS = 2, /* for a kernel that will listen in a few milliseconds */
    LATE_RECONNECT_MAX_MS = 32, /* for the other ports of a kernel whose shell port is open */
};

struct client_channel {
    struct kernel_client *client;
    enum channel_name name;
    struct async_socket *socket;
    struct large_send *large; /* the large message that is being built, or NULL */
};

/* A message that a worker is building and signing. It outlives its client if need be. */
struct large_send {
    struct work work;
    struct client_channel *channel; /* NULL once the message has been cancelled */
    struct message_builder builder;
    struct signer signer;
    struct signed_message message;
};

struct kernel_client {
    struct session session;
    struct client_channel channels[CLIENT_CHANNEL_COUNT];
    struct async_socket *monitor; /* receives ZeroMQ's disconnection events for iopub */
    struct worker_pool *workers;
    const struct connection *connection;
    bool use_backpressure;
    const struct kernel_client_observer *observer;
    void *arg;
};

static ssize_t read_message(void *arg, void *socket)
{
    struct client_channel *channel = arg;
    struct kernel_client *client = channel->client;
    AUTO(message_freep) struct message *message = NULL;
    struct error err;
    enum receive_result result = message_receive(socket, &client->session.signer, &message, &err);
    if (result == RECEIVE_NONE)
        return -1;
    if (result == RECEIVE_SKIPPED)
        return LARGE_MESSAGE_SIZE;
    if (result == RECEIVE_DROPPED) {
        log_line("dropped a message from a kernel: %s", err.text);
        return 0;
    }
    /* Deliver waiting output before a prompt: ZeroMQ keeps no order between two sockets. */
    if (channel->name == CHANNEL_STDIN)
        async_socket_read_now(client->channels[CHANNEL_IOPUB].socket);
    client->observer->received(client->arg, channel->name, message);
    return (ssize_t)message->content.size;
}

/* Discards the two frames of a monitor event unread, since every event is a disconnection. */
static ssize_t read_monitor(void *arg, void *socket)
{
    struct kernel_client *client = arg;
    if (zmq_recv(socket, NULL, 0, ZMQ_DONTWAIT) < 0)
        return -1;
    zmq_recv(socket, NULL, 0, ZMQ_DONTWAIT);
    client->observer->disconnected(client->arg);
    return 0;
}

static bool monitor_iopub(struct kernel_client *client, const struct supervisor *supervisor,
                          struct error *err)
{
    AUTO(freep) char *endpoint = text_format("inproc://%s", client->session.id);
    if (!async_socket_new(supervisor, ZMQ_PAIR, read_monitor, client, &client->monitor, err))
        return false;
    void *iopub = async_socket_use(client->channels[CHANNEL_IOPUB].socket);
    if (zmq_socket_monitor(iopub, endpoint, ZMQ_EVENT_DISCONNECTED) < 0 ||
        zmq_connect(async_socket_use(client->monitor), endpoint) < 0)
        return error_errno(err, "cannot monitor a ZeroMQ socket");
    return true;
}

static bool open_channel(struct kernel_client *client, const struct supervisor *supervisor,
                         enum channel_name name, struct error *err)
{
    struct client_channel *channel = &client->channels[name];
    *channel = (struct client_channel){.client = client, .name = name};
    int type = name == CHANNEL_IOPUB ? ZMQ_SUB : ZMQ_DEALER;
    if (!async_socket_new(supervisor, type, read_message, channel, &channel->socket, err))
        return false;

    if (name == CHANNEL_IOPUB) {
        if (!monitor_iopub(client, supervisor, err))
            return false;
        if (client->use_backpressure)
            zmq_setsockopt(async_socket_use(channel->socket), ZMQ_RCVHWM,
                           &(int){READ_AHEAD_MESSAGES}, sizeof(int));
    } else {
        /* The sockets share one routing id, because a kernel sends prompts to the shell's id. */
        zmq_setsockopt(async_socket_use(channel->socket), ZMQ_ROUTING_ID, client->session.id,
                       strlen(client->session.id));
    }
    return true;
}

bool kernel_client_connect(struct kernel_client *client, bool is_listening, struct error *err)
{
    int max_interval_ms = is_listening ? LATE_RECONNECT_MAX_MS : EARLY_RECONNECT_MAX_MS;
    for (enum channel_name name = 0; name <= CHANNEL_STDIN; name++) {
        void *socket = async_socket_use(client->channels[name].socket);
        zmq_setsockopt(socket, ZMQ_RECONNECT_IVL, &(int){RECONNECT_MS}, sizeof(int));
        zmq_setsockopt(socket, ZMQ_RECONNECT_IVL_MAX, &max_interval_ms, sizeof(int));
        AUTO(freep) char *endpoint = connection_endpoint(client->connection, name);
        if (zmq_connect(socket, endpoint) < 0)
            return error_errno(err, "cannot connect to %s", endpoint);
    }
    return true;
}

bool kernel_client_new(const struct supervisor *supervisor, const struct connection *connection,
                       bool use_backpressure, const struct kernel_client_observer *observer,
                       void *arg, struct kernel_client **out, struct error *err)
{
    struct kernel_client *client = NEW(struct kernel_client);
    client->use_backpressure = use_backpressure;
    client->workers = supervisor->workers;
    client->connection = connection;
    client->observer = observer;
    client->arg = arg;
    session_init(&client->session, connection);
    for (enum channel_name name = 0; name <= CHANNEL_STDIN; name++) {
        if (!open_channel(client, supervisor, name, err)) {
            kernel_client_free(client);
            return false;
        }
    }
    *out = client;
    return true;
}

void kernel_client_free(struct kernel_client *client)
{
    if (client == NULL)
        return;

    /* Stop monitoring first: ZeroMQ's I/O thread blocks forever on an event with no receiver. */
    if (client->monitor != NULL)
        zmq_socket_monitor(async_socket_use(client->channels[CHANNEL_IOPUB].socket), NULL, 0);
    async_socket_free(client->monitor);
    for (enum channel_name name = 0; name <= CHANNEL_STDIN; name++) {
        kernel_client_cancel_large(client, name);
        async_socket_free(client->channels[name].socket);
    }
    free(client);
}

bool kernel_client_send(struct kernel_client *client, enum channel_name channel, const char *type,
                        struct message message, char id[MESSAGE_ID_SIZE], struct error *err)
{
    void *socket = async_socket_use(client->channels[channel].socket);
    if (!session_send(&client->session, socket, type, message, err))
        return false;
    memcpy(id, client->session.last_message_id, MESSAGE_ID_SIZE);
    return true;
}

bool kernel_client_forward(struct kernel_client *client, const struct message *message,
                           struct error *err)
{
    void *socket = async_socket_use(client->channels[CHANNEL_SHELL].socket);
    return message_send(socket, &client->session.signer, message, err);
}

static bool build_and_sign(struct work *work, struct error *err)
{
    struct large_send *send = CONTAINER_OF(work, struct large_send, work);
    struct buffer *parts = send->message.parts;
    send->builder.build(send->builder.arg, &parts[PART_METADATA], &parts[PART_CONTENT]);
    signed_message_sign(&send->message, &send->signer);
    return true;
}

static void on_signed(struct work *work, const struct error *unused)
{
    AUTO(freep) struct large_send *send = CONTAINER_OF(work, struct large_send, work);
    struct client_channel *channel = send->channel;
    if (channel != NULL) {
        channel->large = NULL;
        struct error err;
        if (!signed_message_send(&send->message, async_socket_use(channel->socket), &err))
            channel->client->observer->send_failed(channel->client->arg);
    }
    signed_message_free(&send->message);
}

void kernel_client_send_large(struct kernel_client *client, enum channel_name channel,
                              const char *type, struct span parent, struct message_builder builder,
                              char id[MESSAGE_ID_SIZE])
{
    struct large_send *send = NEW(struct large_send);
    *send = (struct large_send){
        .work = {.run = build_and_sign, .done = on_signed},
        .channel = &client->channels[channel],
        .builder = builder,
        .signer = client->session.signer,
    };
    session_write_header(&client->session, type, &send->message.parts[PART_HEADER]);
    memcpy(id, client->session.last_message_id, MESSAGE_ID_SIZE);
    buffer_add(&send->message.parts[PART_PARENT], parent.data, parent.size);

    kernel_client_cancel_large(client, channel);
    send->channel->large = send;
    worker_pool_submit(client->workers, &send->work);
}

void kernel_client_cancel_large(struct kernel_client *client, enum channel_name channel)
{
    struct large_send *send = client->channels[channel].large;
    if (send != NULL)
        send->channel = NULL;
    client->channels[channel].large = NULL;
}

void kernel_client_set_paused(struct kernel_client *client, bool is_paused)
{
    async_socket_set_paused(client->channels[CHANNEL_IOPUB].socket, is_paused);
}

bool kernel_client_has_input(struct kernel_client *client)
{
    return async_socket_has_input(client->channels[CHANNEL_IOPUB].socket) ||
           async_socket_has_input(client->channels[CHANNEL_SHELL].socket);
}
