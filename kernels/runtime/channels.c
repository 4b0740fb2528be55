#include "kernels/runtime/channels.h"

#include "protocol/emit.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/scoped.h"
#include "support/system.h"

#include <zmq.h>

enum {
    LINGER_MS = 1000,
    MOST_UNSENT_SIZE = 1024 * 1024,
    STALL_MS = 1000,
    SUBSCRIBER_PATIENCE_MS = 2000,
};

struct channels {
    pthread_mutex_t lock;
    void *context; /* NULL once closed */
    void *sockets[CHANNEL_COUNT];
    int fds[CHANNEL_COUNT];
    struct session session;
    struct buffer parent;
    int log_fd;
    atomic_size_t unsent_size;
    atomic_bool is_stalled;
    atomic_bool needs_no_waiting; /* for a subscriber: one has come, or we have given up */
};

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
    if (name == CHANNEL_STDIN)
        zmq_setsockopt(socket, ZMQ_ROUTER_MANDATORY, &(int){1}, sizeof(int));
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
    HOLD_LOCK(&channels->lock);
    if (channels->context == NULL)
        return;
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        zmq_close(channels->sockets[i]);
        channels->sockets[i] = NULL; /* which every zmq call refuses */
    }
    TEMP_FAILURE_RETRY(zmq_ctx_term(channels->context));
    channels->context = NULL;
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
    HOLD_LOCK(&channels->lock);
    struct message *message = NULL;
    struct error err;
    while (message_receive(channels->sockets[name], &channels->session.signer, &message, &err) ==
           RECEIPT_DROPPED)
        log_to(channels->log_fd, "dropped a message: %s", err.text);
    return message;
}

static bool send_locked(struct channels *channels, enum channel_name name, const char *type,
                        struct message message)
{
    struct error err;
    bool sent = channels->context == NULL ||
                session_send(&channels->session, channels->sockets[name], type, message, &err);
    if (!sent && name != CHANNEL_STDIN)
        log_to(channels->log_fd, "%s: %s", type, err.text);
    return sent;
}

bool channels_reply(struct channels *channels, enum channel_name name,
                    const struct message *request, const char *type, struct span content)
{
    HOLD_LOCK(&channels->lock);
    struct message reply = {.route = request->route, .parent = request->header, .content = content};
    return send_locked(channels, name, type, reply);
}

void channels_set_parent(struct channels *channels, struct span header)
{
    HOLD_LOCK(&channels->lock);
    buffer_clear(&channels->parent);
    buffer_add(&channels->parent, header.data, header.size);
}

void channels_get_parent(struct channels *channels, struct buffer *header)
{
    HOLD_LOCK(&channels->lock);
    buffer_add(header, channels->parent.data, channels->parent.size);
}

/* Slows a flood to its subscribers' pace, but waits for none that has stopped reading. */
static void await_room(struct channels *channels)
{
    size_t size = channels->unsent_size;
    if (size <= MOST_UNSENT_SIZE)
        channels->is_stalled = false;
    int64_t moved_at_ms = system_monotonic_ms();
    while (size > MOST_UNSENT_SIZE && !channels->is_stalled) {
        usleep(200);
        size_t before = size;
        if ((size = channels->unsent_size) < before)
            moved_at_ms = system_monotonic_ms();
        else if (system_monotonic_ms() - moved_at_ms > STALL_MS)
            channels->is_stalled = true;
    }
}

void channels_publish(struct channels *channels, const char *type, struct message message)
{
    if (strcmp(type, "status") != 0) {
        await_room(channels);
        message.unsent_size = &channels->unsent_size;
    }
    HOLD_LOCK(&channels->lock);
    struct span topic = span_of(type);
    message.route = (struct span_array){&topic, 1};
    if (message.parent.size == 0)
        message.parent = buffer_span(&channels->parent);
    send_locked(channels, CHANNEL_IOPUB, type, message);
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
    HOLD_LOCK(&channels->lock);
    AUTO(zmq_msg_close) zmq_msg_t notice;
    zmq_msg_init(&notice);
    while (zmq_msg_recv(&notice, channels->sockets[CHANNEL_IOPUB], ZMQ_DONTWAIT) >= 0) {
        const char *bytes = zmq_msg_data(&notice);
        if (zmq_msg_size(&notice) == 0 || bytes[0] != 1) /* 1 subscribes, 0 unsubscribes */
            continue;

        struct span topic = {bytes + 1, zmq_msg_size(&notice) - 1};
        AUTO(buffer_free) struct buffer content = {0};
        emit_object_of(&content, "subscription", topic);
        send_locked(channels, CHANNEL_IOPUB, "iopub_welcome",
                    (struct message){.route = {&topic, 1}, .content = buffer_span(&content)});
        channels->needs_no_waiting = true;
    }
}

void channels_await_subscriber(struct channels *channels)
{
    for (int ms = 0; !channels->needs_no_waiting && ms < SUBSCRIBER_PATIENCE_MS; ms++) {
        channels_welcome_subscribers(channels);
        usleep(1000);
    }
    channels->needs_no_waiting = true;
}

void channels_echo_heartbeats(struct channels *channels)
{
    HOLD_LOCK(&channels->lock);
    void *socket = channels->sockets[CHANNEL_HEARTBEAT];
    AUTO(zmq_msg_close) zmq_msg_t frame;
    zmq_msg_init(&frame);
    while (zmq_msg_recv(&frame, socket, ZMQ_DONTWAIT) >= 0)
        zmq_msg_send(&frame, socket, ZMQ_DONTWAIT | (zmq_msg_more(&frame) ? ZMQ_SNDMORE : 0));
}
