#include "kernels/runtime/channels.h"

#include "protocol/emit.h"
#include "support/log.h"
#include "support/memory.h"

#include <pthread.h>
#include <zmq.h>

enum {
    LINGER_MS = 1000
};

struct channels {
    pthread_mutex_t lock;
    void *context; /* NULL once closed */
    void *sockets[CHANNEL_COUNT];
    int fds[CHANNEL_COUNT];
    struct session session;
    struct buffer parent;
    int log_fd;
};

static struct channels *lock(struct channels *channels)
{
    pthread_mutex_lock(&channels->lock);
    return channels;
}

static void unlock(struct channels **channels)
{
    pthread_mutex_unlock(&(*channels)->lock);
}

static bool bind_channel(struct channels *channels, const struct connection *connection,
                         enum channel_name name, struct error *err)
{
    AUTO(freep) char *endpoint = connection_endpoint(connection, name);
    void *socket = zmq_socket(channels->context, name == CHANNEL_IOPUB ? ZMQ_XPUB : ZMQ_ROUTER);
    channels->sockets[name] = socket;
    if (socket == NULL)
        return error_errno(err, "cannot make a socket for %s", endpoint);

    /* At a high-water mark, these sockets would drop messages. */
    zmq_setsockopt(socket, ZMQ_SNDHWM, &(int){0}, sizeof(int));
    zmq_setsockopt(socket, ZMQ_LINGER, &(int){LINGER_MS}, sizeof(int));
    zmq_setsockopt(socket, name == CHANNEL_IOPUB ? ZMQ_XPUB_VERBOSE : ZMQ_ROUTER_HANDOVER,
                   &(int){1}, sizeof(int));
    zmq_getsockopt(socket, ZMQ_FD, &channels->fds[name], &(size_t){sizeof(int)});
    if (zmq_bind(socket, endpoint) < 0)
        return error_errno(err, "cannot listen on %s", endpoint);
    return true;
}

bool channels_open(const struct connection *connection, int log_fd, struct channels **out,
                   struct error *err)
{
    void *context = zmq_ctx_new();
    if (context == NULL)
        return error_errno(err, "cannot start ZeroMQ");

    struct channels *channels = NEW(struct channels);
    pthread_mutex_init(&channels->lock, NULL);
    channels->context = context;
    channels->log_fd = log_fd;
    session_init(&channels->session, connection);
    for (enum channel_name name = 0; name < CHANNEL_COUNT; name++) {
        if (!bind_channel(channels, connection, name, err)) {
            channels_free(channels);
            return false;
        }
    }
    *out = channels;
    return true;
}

void channels_close(struct channels *channels)
{
    AUTO(unlock) struct channels *held = lock(channels);
    if (held->context == NULL)
        return;
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        zmq_close(held->sockets[i]);
        held->sockets[i] = NULL; /* which every zmq call refuses */
    }
    TEMP_FAILURE_RETRY(zmq_ctx_term(held->context));
    held->context = NULL;
}

void channels_free(struct channels *channels)
{
    if (channels == NULL)
        return;
    channels_close(channels);
    pthread_mutex_destroy(&channels->lock);
    buffer_free(&channels->parent);
    free(channels);
}

int channels_fd(const struct channels *channels, enum channel_name name)
{
    return channels->fds[name];
}

struct message *channels_receive(struct channels *channels, enum channel_name name)
{
    AUTO(unlock) struct channels *held = lock(channels);
    struct message *message = NULL;
    struct error err;
    while (message_receive(held->sockets[name], &held->session.signer, &message, &err) ==
           RECEIPT_DROPPED)
        log_to(held->log_fd, "dropped a message: %s", err.text);
    return message;
}

static void send_locked(struct channels *channels, enum channel_name name, const char *type,
                        struct message message)
{
    struct error err;
    if (channels->context != NULL &&
        !session_send(&channels->session, channels->sockets[name], type, message, &err))
        log_to(channels->log_fd, "%s: %s", type, err.text);
}

void channels_reply(struct channels *channels, enum channel_name name,
                    const struct message *request, const char *type, struct span content)
{
    AUTO(unlock) struct channels *held = lock(channels);
    struct message reply = {.route = request->route, .parent = request->header, .content = content};
    send_locked(held, name, type, reply);
}

void channels_set_parent(struct channels *channels, struct span header)
{
    AUTO(unlock) struct channels *held = lock(channels);
    buffer_clear(&held->parent);
    buffer_add(&held->parent, header.data, header.size);
}

void channels_get_parent(struct channels *channels, struct buffer *header)
{
    AUTO(unlock) struct channels *held = lock(channels);
    buffer_add(header, held->parent.data, held->parent.size);
}

void channels_publish(struct channels *channels, const char *type, struct message message)
{
    AUTO(unlock) struct channels *held = lock(channels);
    struct span topic = span_of(type);
    message.route = (struct span_array){&topic, 1};
    if (message.parent.size == 0)
        message.parent = buffer_span(&held->parent);
    send_locked(held, CHANNEL_IOPUB, type, message);
}

void channels_publish_status(struct channels *channels, const struct message *request, bool busy)
{
    const char *content =
        busy ? "{\"execution_state\":\"busy\"}" : "{\"execution_state\":\"idle\"}";
    channels_publish(channels, "status",
                     (struct message){.parent = request->header, .content = span_of(content)});

    /* Sending can use up the wake-up that a new subscription made. */
    if (!busy)
        channels_welcome_subscribers(channels);
}

void channels_welcome_subscribers(struct channels *channels)
{
    AUTO(unlock) struct channels *held = lock(channels);
    AUTO(zmq_msg_close) zmq_msg_t notice;
    zmq_msg_init(&notice);
    while (zmq_msg_recv(&notice, held->sockets[CHANNEL_IOPUB], ZMQ_DONTWAIT) >= 0) {
        const char *bytes = zmq_msg_data(&notice);
        if (zmq_msg_size(&notice) == 0 || bytes[0] != 1) /* 1 subscribes, 0 unsubscribes */
            continue;

        struct span topic = {bytes + 1, zmq_msg_size(&notice) - 1};
        AUTO(buffer_free) struct buffer content = {0};
        buffer_add_text(&content, "{\"subscription\":");
        emit_string(&content, topic);
        buffer_add_text(&content, "}");
        send_locked(held, CHANNEL_IOPUB, "iopub_welcome",
                    (struct message){.route = {&topic, 1}, .content = buffer_span(&content)});
    }
}

void channels_echo_heartbeats(struct channels *channels)
{
    AUTO(unlock) struct channels *held = lock(channels);
    void *socket = held->sockets[CHANNEL_HEARTBEAT];
    AUTO(zmq_msg_close) zmq_msg_t frame;
    zmq_msg_init(&frame);
    while (zmq_msg_recv(&frame, socket, ZMQ_DONTWAIT) >= 0)
        zmq_msg_send(&frame, socket, ZMQ_DONTWAIT | (zmq_msg_more(&frame) ? ZMQ_SNDMORE : 0));
}
