#include "server/jupyter/hub.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "protocol/session.h"
#include "server/contexts/context_tap.h"
#include "server/jupyter/client_requests.h"
#include "server/jupyter/framing.h"
#include "support/log.h"
#include "support/memory.h"

/* Past this size, the oldest messages for an absent client are dropped. */
enum {
    MAX_MISSED_SIZE = 16 * 1024 * 1024
};

/* A message for an absent client, as a frame of v1. */
struct missed_message {
    struct buffer frame;
    STAILQ_ENTRY(missed_message) link;
};

struct client {
    struct hub *hub;
    client_number number;
    char *session_id;         /* may be NULL */
    struct websocket *socket; /* NULL while the client is absent; only a hub's last client can be */
    bool is_v1;
    STAILQ_HEAD(, missed_message) missed;
    size_t missed_size;
    LIST_ENTRY(client) link;
};

struct hub {
    struct context_tap tap;
    struct context *context;
    struct session session; /* writes all headers, so that their `session` outlasts a restart */
    LIST_HEAD(, client) clients;
    client_number last_number;
    bool has_lost_kernel;
};

/* Sending. */

static void drop_oldest_missed(struct client *client)
{
    AUTO(freep) struct missed_message *missed = STAILQ_FIRST(&client->missed);
    STAILQ_REMOVE_HEAD(&client->missed, link);
    client->missed_size -= missed->frame.capacity;
    buffer_free(&missed->frame);
}

static void deliver(struct client *client, const char *channel, const struct message *message)
{
    if (client->socket != NULL) {
        AUTO(buffer_free) struct buffer frame = {0};
        bool is_text = framing_encode(&frame, client->is_v1, channel, message);
        websocket_send(client->socket, is_text, buffer_span(&frame));
        return;
    }
    struct missed_message *missed = NEW(struct missed_message);
    framing_encode(&missed->frame, true, channel, message);
    STAILQ_INSERT_TAIL(&client->missed, missed, link);
    client->missed_size += missed->frame.capacity;
    while (client->missed_size > MAX_MISSED_SIZE)
        drop_oldest_missed(client);
}

static void deliver_missed(struct client *client)
{
    while (!STAILQ_EMPTY(&client->missed)) {
        AUTO(framed_message_free) struct framed_message decoded = {0};
        struct error ignored;
        if (framing_decode(buffer_span(&STAILQ_FIRST(&client->missed)->frame), false, true,
                           &decoded, &ignored))
            deliver(client, decoded.channel, &decoded.message);
        drop_oldest_missed(client);
    }
}

void hub_send(struct hub *hub, client_number number, const char *channel, const char *type,
              struct message message)
{
    AUTO(buffer_free) struct buffer header = {0};
    session_write_header(&hub->session, type, &header);
    message.header = buffer_span(&header);
    struct client *client;
    LIST_FOREACH(client, &hub->clients, link)
        if (number == ALL_CLIENTS || number == client->number)
            deliver(client, channel, &message);
}

void hub_send_status(struct hub *hub, client_number client, struct span parent, const char *state)
{
    AUTO(buffer_free) struct buffer content = {0};
    emit_object_of(&content, "execution_state", span_of(state));
    hub_send(hub, client, "iopub", "status",
             (struct message){.parent = parent, .content = buffer_span(&content)});
}

/* Clients. */

static void client_free(struct client *client)
{
    LIST_REMOVE(client, link);
    if (client->socket != NULL)
        websocket_close(client->socket);
    while (!STAILQ_EMPTY(&client->missed))
        drop_oldest_missed(client);
    free(client->session_id);
    free(client);
}

static void on_closed(void *arg)
{
    struct client *client = arg;
    client->socket = NULL;
    client_requests_end_prompt(client->hub, client->number);
    bool is_last = LIST_FIRST(&client->hub->clients) == client && LIST_NEXT(client, link) == NULL;
    if (!is_last || client->session_id == NULL)
        client_free(client);
}

static void on_received(void *arg, bool is_text, struct span frame)
{
    struct client *client = arg;
    struct error err;
    if (client_requests_receive(client->hub, client->number, frame, is_text, client->is_v1, &err))
        return;
    log_line("closed a WebSocket for a bad message: %s", err.text);
    client_requests_end_prompt(client->hub, client->number);
    client_free(client);
}

/*
 * Returns the client with that session id, or else a new client. `session_id` may be NULL. A new
 * client ends the wait for an absent one, whose missed messages are dropped.
 */
static struct client *find_or_add_client(struct hub *hub, const char *session_id)
{
    for (struct client *each = LIST_FIRST(&hub->clients), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        if (session_id != NULL && each->session_id != NULL &&
            strcmp(each->session_id, session_id) == 0)
            return each;
        if (each->socket == NULL)
            client_free(each);
    }
    struct client *client = NEW(struct client);
    *client = (struct client){.hub = hub, .number = ++hub->last_number};
    text_replace(&client->session_id, session_id);
    STAILQ_INIT(&client->missed);
    LIST_INSERT_HEAD(&hub->clients, client, link);
    return client;
}

/* The context's tap. */

static void on_published(struct context_tap *tap, const struct message *message)
{
    struct hub *hub = CONTAINER_OF(tap, struct hub, tap);
    if (LIST_EMPTY(&hub->clients))
        return;
    AUTO(buffer_free) struct buffer type = {0};
    scan_decode(message_type(message), &type);
    if (type.size > 0 && !scan_is(message_type(message), "iopub_welcome"))
        hub_send(hub, ALL_CLIENTS, "iopub", buffer_text(&type), *message);
}

struct span hub_shutdown_reply(bool is_restart)
{
    return span_of(is_restart ? "{\"status\":\"ok\",\"restart\":true}"
                              : "{\"status\":\"ok\",\"restart\":false}");
}

static void announce_shutdown(struct hub *hub, bool is_restart)
{
    hub_send(hub, ALL_CLIENTS, "iopub", "shutdown_reply",
             (struct message){.content = hub_shutdown_reply(is_restart)});
}

static void hub_free(struct hub *hub)
{
    for (struct client *each = LIST_FIRST(&hub->clients), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        client_free(each);
    }
    free(hub);
}

static void on_changed(struct context_tap *tap, enum context_change change)
{
    struct hub *hub = CONTAINER_OF(tap, struct hub, tap);
    const struct span no_parent = {0};
    bool had_lost_kernel = hub->has_lost_kernel;
    hub->has_lost_kernel = change != CONTEXT_KERNEL_READY;
    switch (change) {
    case CONTEXT_KERNEL_RESTARTED:
        announce_shutdown(hub, true);
        break;
    case CONTEXT_KERNEL_DIED:
        hub_send_status(hub, ALL_CLIENTS, no_parent, "restarting");
        break;
    case CONTEXT_KERNEL_FAILED:
        hub_send_status(hub, ALL_CLIENTS, no_parent, "dead");
        break;
    case CONTEXT_KERNEL_READY:
        if (had_lost_kernel) {
            hub_send_status(hub, ALL_CLIENTS, no_parent, "starting");
            hub_send_status(hub, ALL_CLIENTS, no_parent, "idle");
        }
        break;
    case CONTEXT_FREED:
        announce_shutdown(hub, false);
        hub_free(hub);
        break;
    }
}

/* The hub itself. */

static struct hub *hub_of(const struct context *context)
{
    return context_tap(context) != NULL ? CONTAINER_OF(context_tap(context), struct hub, tap)
                                        : NULL;
}

static struct hub *hub_new(struct context *context)
{
    struct hub *hub = NEW(struct hub);
    *hub =
        (struct hub){.tap = {.published = on_published, .changed = on_changed}, .context = context};
    random_uuid(hub->session.id);
    context_set_tap(context, &hub->tap);
    return hub;
}

bool hub_connect(struct context *context, struct http_request *request, struct websockets *all,
                 struct error *err)
{
    static const struct websocket_observer observer = {.received = on_received,
                                                       .closed = on_closed};
    AUTO(freep) char *session_id = NULL;
    if (!http_parameter(request, "session_id", &session_id, err))
        return false;
    struct client *client = find_or_add_client(
        hub_of(context) != NULL ? hub_of(context) : hub_new(context), session_id);
    bool is_v1 =
        http_headers_have_token(request->headers, "Sec-WebSocket-Protocol", FRAMING_V1_PROTOCOL);
    const struct websocket_options options = {.all = all,
                                              .protocol = is_v1 ? FRAMING_V1_PROTOCOL : NULL,
                                              .observer = &observer,
                                              .arg = client};
    struct websocket *socket;
    if (!websocket_accept(request, options, &socket, err)) {
        if (client->socket == NULL)
            on_closed(client);
        return false;
    }
    if (client->socket != NULL)
        websocket_close(client->socket);
    client->socket = socket;
    client->is_v1 = is_v1;
    deliver_missed(client);
    return true;
}

int hub_connection_count(const struct context *context)
{
    int count = 0;
    const struct client *client =
        hub_of(context) != NULL ? LIST_FIRST(&hub_of(context)->clients) : NULL;
    for (; client != NULL; client = LIST_NEXT(client, link))
        count += client->socket != NULL;
    return count;
}

bool hub_is_connected(const struct hub *hub, client_number number)
{
    const struct client *client;
    LIST_FOREACH(client, &hub->clients, link)
        if (client->number == number)
            return client->socket != NULL;
    return false;
}

struct context *hub_context(const struct hub *hub)
{
    return hub->context;
}
