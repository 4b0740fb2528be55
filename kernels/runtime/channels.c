#include "kernels/runtime/channels.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/scoped.h"
#include "support/system.h"

#include <poll.h>
#include <zmq.h>

enum {
    LINGER_MS = 1000,
    MAX_UNSENT_SIZE = 1024 * 1024,
    STALL_TIMEOUT_MS = 1000,
    SUBSCRIBER_TIMEOUT_MS = 2000,
};

struct channels {
    pthread_mutex_t lock; /* guards context, sockets, session, parent and server_id */
    void *context;        /* the ZeroMQ context; NULL after channels_close */
    void *sockets[CHANNEL_COUNT];
    int fds[CHANNEL_COUNT];
    struct session session;
    struct buffer parent; /* the default parent header of published messages */
    int log_fd;
    atomic_size_t unsent_size; /* bytes of published content that ZeroMQ still has queued */
    atomic_bool is_subscriber_wait_over; /* a subscriber has come, or the wait has timed out */

    /* See channels_attach_server. */
    atomic_bool has_server;
    struct buffer server_id; /* the routing id of the server's sockets */

    /* For noticing that a Jupyter client has stopped reading. */
    atomic_bool is_stalled;         /* it has, so back-pressure is off */
    atomic_size_t checked_size;     /* unsent_size at the latest check; 0 if that was in bounds */
    _Atomic int64_t progress_at_ms; /* when unsent_size last shrank, or passed its bound */
};

static bool bind_channel(struct channels *channels, const struct connection *connection,
                         enum channel_name name, struct error *err)
{
    AUTO(freep) char *endpoint = connection_endpoint(connection, name);
    void *socket = zmq_socket(channels->context, name == CHANNEL_IOPUB ? ZMQ_XPUB : ZMQ_ROUTER);
    channels->sockets[name] = socket;
    if (socket == NULL)
        return error_errno(err, "cannot make a socket for %s", endpoint);

    /* Remove the high-water mark, at which these socket types would drop messages. */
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
        channels->sockets[i] = NULL; /* later zmq calls on NULL fail harmlessly */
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
    buffer_free(&channels->server_id);
    free(channels);
}

int channels_fd(const struct channels *channels, enum channel_name name)
{
    return channels->fds[name];
}

struct message *channels_receive(struct channels *channels, enum channel_name name)
{
    HOLD_LOCK(&channels->lock);
    for (;;) {
        struct message *message = NULL;
        struct error err;
        enum receive_result result =
            message_receive(channels->sockets[name], &channels->session.signer, &message, &err);
        if (result == RECEIVE_OK || result == RECEIVE_NONE)
            return message;
        if (result == RECEIVE_DROPPED)
            log_to(channels->log_fd, "dropped a message: %s", err.text);
    }
}

/* Sends a message; the caller holds the lock. After channels_close, discards it and succeeds. */
static bool send_locked(struct channels *channels, enum channel_name name, const char *type,
                        struct message message)
{
    if (channels->context == NULL)
        return true;
    struct error err;
    if (session_send(&channels->session, channels->sockets[name], type, message, &err))
        return true;
    if (name != CHANNEL_STDIN)
        log_to(channels->log_fd, "%s: %s", type, err.text);
    return false;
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

void channels_attach_server(struct channels *channels, const struct message *request)
{
    if (request->route.count != 1)
        return;
    HOLD_LOCK(&channels->lock);
    buffer_clear(&channels->server_id);
    buffer_add(&channels->server_id, request->route.items[0].data, request->route.items[0].size);
    channels->has_server = true;
}

bool channels_have_server(const struct channels *channels)
{
    return channels->has_server;
}

bool channels_are_backed_up(struct channels *channels)
{
    size_t size = channels->unsent_size;
    if (size <= MAX_UNSENT_SIZE) {
        if (channels->checked_size != 0) {
            channels->checked_size = 0;
            channels->is_stalled = false;
        }
        return false;
    }
    if (channels->has_server)
        return true;

    size_t before = atomic_exchange(&channels->checked_size, size);
    if (before == 0 || size < before)
        channels->progress_at_ms = system_monotonic_ms();
    else if (system_monotonic_ms() - channels->progress_at_ms > STALL_TIMEOUT_MS)
        channels->is_stalled = true;
    return !channels->is_stalled;
}

static void send_exit_notices(struct channels *channels)
{
    HOLD_LOCK(&channels->lock);
    struct span server_id = buffer_span(&channels->server_id);
    send_locked(channels, CHANNEL_CONTROL, "cellrun_exit_notice",
                (struct message){.route = {.items = &server_id, .count = 1}});
    send_locked(channels, CHANNEL_IOPUB, "cellrun_exit_notice", (struct message){0});
}

/*
 * The notice on the control channel makes the server read iopub, even if it had paused. The notice
 * on iopub marks the end of the output, and the server acknowledges that one. Closing the socket
 * any earlier would lose output: a ZeroMQ subscriber whose queue is full discards its unread bytes
 * when the publisher hangs up.
 */
void channels_deliver_before_exit(struct channels *channels)
{
    if (!channels->has_server)
        return;
    send_exit_notices(channels);

    struct pollfd readable = {.fd = channels->fds[CHANNEL_CONTROL], .events = POLLIN};
    int64_t deadline_ms = system_monotonic_ms() + LINGER_MS;
    for (int64_t left_ms; (left_ms = deadline_ms - system_monotonic_ms()) > 0;) {
        AUTO(message_freep) struct message *message = channels_receive(channels, CHANNEL_CONTROL);
        if (message == NULL)
            poll(&readable, 1, (int)left_ms);
        else if (scan_is(message_type(message), "cellrun_exit_ack"))
            return;
    }
}

void channels_publish(struct channels *channels, const char *type, struct message message)
{
    if (strcmp(type, "status") != 0)
        message.unsent_size = &channels->unsent_size;
    HOLD_LOCK(&channels->lock);
    struct span topic = span_of(type);
    message.route = (struct span_array){.items = &topic, .count = 1};
    if (message.parent.size == 0)
        message.parent = buffer_span(&channels->parent);
    send_locked(channels, CHANNEL_IOPUB, type, message);
}

void channels_publish_status(struct channels *channels, const struct message *request, bool busy)
{
    AUTO(buffer_free) struct buffer content = {0};
    emit_object_of(&content, "execution_state", span_of(busy ? "busy" : "idle"));
    channels_publish(channels, "status",
                     (struct message){.parent = request->header, .content = buffer_span(&content)});

    /*
     * Sending on iopub can consume the ZMQ_FD edge that a new subscription caused. The service
     * thread would then not wake up for that subscription, so look for it here.
     */
    if (!busy)
        channels_welcome_subscribers(channels);
}

void channels_welcome_subscribers(struct channels *channels)
{
    HOLD_LOCK(&channels->lock);
    AUTO(zmq_msg_close) zmq_msg_t subscription;
    zmq_msg_init(&subscription);
    while (zmq_msg_recv(&subscription, channels->sockets[CHANNEL_IOPUB], ZMQ_DONTWAIT) >= 0) {
        const char *bytes = zmq_msg_data(&subscription);
        if (zmq_msg_size(&subscription) == 0 || bytes[0] != 1) /* 0 would unsubscribe */
            continue;

        struct span topic = {bytes + 1, zmq_msg_size(&subscription) - 1};
        AUTO(buffer_free) struct buffer content = {0};
        emit_object_of(&content, "subscription", topic);
        send_locked(channels, CHANNEL_IOPUB, "iopub_welcome",
                    (struct message){.route = {.items = &topic, .count = 1},
                                     .content = buffer_span(&content)});
        channels->is_subscriber_wait_over = true;
    }
}

void channels_await_subscriber(struct channels *channels)
{
    for (int ms = 0; !channels->is_subscriber_wait_over && ms < SUBSCRIBER_TIMEOUT_MS; ms++) {
        channels_welcome_subscribers(channels);
        usleep(1000);
    }
    channels->is_subscriber_wait_over = true;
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
