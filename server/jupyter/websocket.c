#include "server/jupyter/websocket.h"

#include "common/http/reply.h"
#include "common/http/tunnel.h"
#include "server/jupyter/sha1.h"
#include "support/log.h"
#include "support/timer.h"

#include <event2/bufferevent.h>
#include <sodium.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

enum {
    MAX_MESSAGE_SIZE = 32 * 1024 * 1024,
    MAX_BACKLOG_MB = 64,
    PING_INTERVAL_MS = 30000,
    CLOSE_TIMEOUT_MS = 10000,
    MAX_WRITE_SIZE = 256 * 1024,
};

/*
 * The HTTP connection stays with its server, which relays its bytes to `stream` through a socket
 * pair.
 */
struct websocket {
    const struct websocket_observer *observer; /* NULL once the owner has let go */
    void *arg;
    struct bufferevent *stream;
    wslay_event_context_ptr wslay;
    struct event *timer; /* for the next ping or, while closing, for the end */
    bool is_closing;
    LIST_ENTRY(websocket) link;
};

static void websocket_free(struct websocket *socket)
{
    LIST_REMOVE(socket, link);
    bufferevent_free(socket->stream);
    wslay_event_context_free(socket->wslay);
    event_free(socket->timer);
    free(socket);
}

static void release_owner(struct websocket *socket)
{
    const struct websocket_observer *observer = socket->observer;
    socket->observer = NULL;
    if (observer != NULL)
        observer->closed(socket->arg);
}

static size_t backlog_size(const struct websocket *socket)
{
    return evbuffer_get_length(bufferevent_get_output(socket->stream));
}

/* Ends the socket from the loop: when its backlog has been sent, or else after `timeout_ms`. */
static void start_closing(struct websocket *socket, int timeout_ms)
{
    socket->is_closing = true;
    bufferevent_disable(socket->stream, EV_READ);
    timer_start(socket->timer, backlog_size(socket) > 0 ? timeout_ms : 0);
}

/* wslay's callbacks. */

static ssize_t take_input(wslay_event_context_ptr wslay, uint8_t *bytes, size_t size, int flags,
                          void *arg)
{
    const struct websocket *socket = arg;
    size_t taken = bufferevent_read(socket->stream, bytes, size);
    if (taken > 0)
        return (ssize_t)taken;
    wslay_event_set_error(wslay, WSLAY_ERR_WOULDBLOCK);
    return -1;
}

static ssize_t add_output(wslay_event_context_ptr wslay, const uint8_t *bytes, size_t size,
                          int flags, void *arg)
{
    const struct websocket *socket = arg;
    if (bufferevent_write(socket->stream, bytes, size) < 0)
        memory_exhausted();
    return (ssize_t)size;
}

static void on_message(wslay_event_context_ptr wslay,
                       const struct wslay_event_on_msg_recv_arg *message, void *arg)
{
    const struct websocket *socket = arg;
    if (socket->observer == NULL || wslay_is_ctrl_frame(message->opcode))
        return;
    struct span bytes = {message->msg != NULL ? (const char *)message->msg : "",
                         message->msg_length};
    socket->observer->received(socket->arg, message->opcode == WSLAY_TEXT_FRAME, bytes);
}

/* The stream's callbacks. */

/*
 * Hands what wslay has queued to the stream, or closes the socket if the backlog was over its limit
 * already. The check comes first, so that a single message may be larger than the limit.
 */
static void flush(struct websocket *socket)
{
    if (backlog_size(socket) <= (size_t)MAX_BACKLOG_MB << 20) {
        wslay_event_send(socket->wslay);
        return;
    }
    log_line("dropped a WebSocket whose client was %d MiB behind", MAX_BACKLOG_MB);
    start_closing(socket, 0);
}

static void on_readable(struct bufferevent *stream, void *arg)
{
    struct websocket *socket = arg;
    bool has_failed = wslay_event_recv(socket->wslay) != 0;
    flush(socket);
    if (socket->is_closing || (!has_failed && wslay_event_want_read(socket->wslay)))
        return;
    start_closing(socket, CLOSE_TIMEOUT_MS);
    release_owner(socket);
}

static void on_drained(struct bufferevent *stream, void *arg)
{
    struct websocket *socket = arg;
    if (socket->is_closing)
        timer_start(socket->timer, 0);
}

static void on_ended(struct bufferevent *stream, short what, void *socket)
{
    release_owner(socket);
    websocket_free(socket);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct websocket *socket = arg;
    if (socket->is_closing) {
        on_ended(socket->stream, 0, socket);
        return;
    }
    timer_start(socket->timer, PING_INTERVAL_MS);
    wslay_event_queue_msg(socket->wslay, &(struct wslay_event_msg){.opcode = WSLAY_PING});
    flush(socket);
}

/* The interface. */

static bool check_handshake(const struct http_request *request, struct error *err)
{
    const char *version = http_header(request, "Sec-WebSocket-Version");
    if (request->method != HTTP_METHOD_GET || request->body_length != 0 ||
        !http_headers_have_token(request->headers, "Connection", "upgrade") ||
        !http_headers_have_token(request->headers, "Upgrade", "websocket") ||
        http_header(request, "Sec-WebSocket-Key") == NULL || version == NULL ||
        strcmp(version, "13") != 0)
        return error_set(err, ERROR_INVALID, "This route takes only a WebSocket, of version 13");
    return true;
}

static void set_handshake_headers(struct http_request *request, const char *protocol)
{
    AUTO(freep)
    char *text = text_format("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
                             http_header(request, "Sec-WebSocket-Key"));
    unsigned char digest[SHA1_SIZE];
    char encoded[2 * SHA1_SIZE];
    sha1_hash(span_of(text), digest);
    sodium_bin2base64(encoded, sizeof encoded, digest, sizeof digest,
                      sodium_base64_VARIANT_ORIGINAL);
    http_set_header(request, "Connection", "Upgrade");
    http_set_header(request, "Upgrade", "websocket");
    http_set_header(request, "Sec-WebSocket-Accept", "%s", encoded);
    if (protocol != NULL)
        http_set_header(request, "Sec-WebSocket-Protocol", "%s", protocol);
}

bool websocket_accept(struct http_request *request, struct websocket_options options,
                      struct websocket **out, struct error *err)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = take_input,
                                                           .send_callback = add_output,
                                                           .on_msg_recv_callback = on_message};
    int ends[2];
    if (!check_handshake(request, err))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");

    struct websocket *socket = *out = NEW(struct websocket);
    *socket = (struct websocket){
        .observer = options.observer,
        .arg = options.arg,
        .stream =
            memory_check(bufferevent_socket_new(request->base, ends[0], BEV_OPT_CLOSE_ON_FREE)),
        .timer = timer_new(request->base, on_timer, socket),
    };
    if (wslay_event_context_server_init(&socket->wslay, &callbacks, socket) != 0)
        memory_exhausted();
    wslay_event_config_set_max_recv_msg_length(socket->wslay, MAX_MESSAGE_SIZE);
    bufferevent_set_max_single_write(socket->stream, MAX_WRITE_SIZE);
    bufferevent_setcb(socket->stream, on_readable, on_drained, on_ended, socket);
    bufferevent_enable(socket->stream, EV_READ);
    timer_start(socket->timer, PING_INTERVAL_MS);
    LIST_INSERT_HEAD(options.all, socket, link);

    set_handshake_headers(request, options.protocol);
    http_tunnel_to_socket(request, ends[1]);
    return true;
}

void websocket_send(struct websocket *socket, bool is_text, struct span message)
{
    if (socket->is_closing)
        return;
    const struct wslay_event_msg frame = {.opcode = is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME,
                                          .msg = (const uint8_t *)message.data,
                                          .msg_length = message.size};
    wslay_event_queue_msg(socket->wslay, &frame);
    flush(socket);
}

void websocket_close(struct websocket *socket)
{
    socket->observer = NULL;
    if (socket->is_closing)
        return;
    wslay_event_queue_close(socket->wslay, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
    wslay_event_send(socket->wslay);
    start_closing(socket, CLOSE_TIMEOUT_MS);
}

void websockets_free(struct websockets *all)
{
    for (struct websocket *each = LIST_FIRST(all), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        websocket_free(each);
    }
}
