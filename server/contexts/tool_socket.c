#include "server/contexts/tool_socket.h"

#include "protocol/tool_protocol.h"
#include "support/system.h"
#include "support/timer.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum {
    MAX_LINE_SIZE = TOOL_MAX_VALUE_MB * 1024 * 1024,
    MAX_UNREAD_SIZE = 4 * MAX_LINE_SIZE, /* past this, a connection's further calls wait */
    ACCEPT_RETRY_MS = 100,               /* after running out of descriptors */
};

struct tool_connection {
    struct tool_socket *owner;
    struct bufferevent *stream;
    struct buffer line; /* the start of the next line, up to a little over MAX_LINE_SIZE */
    LIST_ENTRY(tool_connection) link;
};

struct tool_socket {
    struct event_base *base;
    const struct tool_socket_observer *observer;
    void *arg;
    char *directory;
    struct sockaddr_un address;
    int fd;
    struct event *acceptable;
    struct event *retry_timer;
    bool is_paused;
    LIST_HEAD(, tool_connection) connections;
};

/* Connections. */

static void connection_free(struct tool_connection *connection)
{
    LIST_REMOVE(connection, link);
    bufferevent_free(connection->stream);
    buffer_free(&connection->line);
    free(connection);
}

static void update_reading(struct tool_connection *connection)
{
    size_t unread_size = evbuffer_get_length(bufferevent_get_output(connection->stream));
    if (connection->owner->is_paused || unread_size > MAX_UNREAD_SIZE)
        bufferevent_disable(connection->stream, EV_READ);
    else
        bufferevent_enable(connection->stream, EV_READ);
}

static void deliver_line(struct tool_connection *connection)
{
    struct buffer *line = &connection->line;
    char *rest;
    int64_t number = strtoll(buffer_text(line), &rest, 10);
    size_t size = line->size <= MAX_LINE_SIZE ? line->size - (size_t)(rest - line->data) : 0;
    const struct tool_socket *owner = connection->owner;
    owner->observer->received(owner->arg, connection, number, (struct span){rest, size});
    buffer_clear(line);
}

static void add_to_line(struct tool_connection *connection, struct span bytes)
{
    if (connection->line.size <= MAX_LINE_SIZE)
        buffer_add(&connection->line, bytes.data, bytes.size);
}

static void on_readable(struct bufferevent *stream, void *connection)
{
    struct evbuffer *input = bufferevent_get_input(stream);
    struct span bytes = {(char *)evbuffer_pullup(input, -1), evbuffer_get_length(input)};
    for (struct span line; span_next_line(&bytes, &line);) {
        add_to_line(connection, line);
        deliver_line(connection);
    }
    add_to_line(connection, bytes);
    evbuffer_drain(input, SIZE_MAX);
    update_reading(connection);
}

static void on_drained(struct bufferevent *stream, void *connection)
{
    update_reading(connection);
}

static void on_closed(struct bufferevent *stream, short what, void *arg)
{
    struct tool_connection *connection = arg;
    connection->owner->observer->closed(connection->owner->arg, connection);
    connection_free(connection);
}

void tool_connection_send(struct tool_connection *connection, int64_t number, struct span json)
{
    struct evbuffer *output = bufferevent_get_output(connection->stream);
    evbuffer_add_printf(output, "%" PRId64 " ", number);
    evbuffer_add(output, json.data, json.size);
    evbuffer_add(output, "\n", 1);
}

/* Listening. */

static void on_acceptable(evutil_socket_t listen_fd, short what, void *arg)
{
    struct tool_socket *tool_socket = arg;
    int fd = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        event_del(tool_socket->acceptable);
        timer_start(tool_socket->retry_timer, ACCEPT_RETRY_MS);
        return;
    }
    struct tool_connection *connection = NEW(struct tool_connection);
    connection->owner = tool_socket;
    connection->stream =
        memory_check(bufferevent_socket_new(tool_socket->base, fd, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setcb(connection->stream, on_readable, on_drained, on_closed, connection);
    LIST_INSERT_HEAD(&tool_socket->connections, connection, link);
    update_reading(connection);
}

static void on_retry_timer(evutil_socket_t fd, short what, void *arg)
{
    const struct tool_socket *tool_socket = arg;
    event_add(tool_socket->acceptable, NULL);
}

static bool make_directory(struct tool_socket *tool_socket, struct error *err)
{
    /* The cell may be in another directory, so the path must be absolute. */
    AUTO(freep) char *parent = realpath(system_temporary_directory(), NULL);
    AUTO(freep) char *path = parent != NULL ? text_format("%s/cellrun-tools.XXXXXX", parent) : NULL;
    if (path == NULL || mkdtemp(path) == NULL)
        return error_errno(err, "cannot make a directory in %s (TMPDIR)",
                           system_temporary_directory());
    tool_socket->directory = text_copy(path);

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", path) >=
        sizeof address.sun_path)
        return error_set(err, ERROR_INVALID, "TMPDIR is too long for the path of a socket");
    tool_socket->address = address;
    return true;
}

/* The directory stays ours, so that the other user cannot swap what we later remove. */
static bool give_to(const struct account *account, const struct tool_socket *tool_socket)
{
    const char *path = tool_socket->address.sun_path;
    return chmod(path, 0600) == 0 && chown(path, account->uid, account->gid) == 0 &&
           chmod(tool_socket->directory, 0711) == 0;
}

static bool listen_in_directory(struct tool_socket *tool_socket, const struct account *account,
                                struct error *err)
{
    const struct sockaddr_un *address = &tool_socket->address;
    int fd = tool_socket->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)address, sizeof *address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on %s", address->sun_path);
    if (account_is_other(account) && !give_to(account, tool_socket))
        return error_errno(err, "cannot give %s to the kernel's user", address->sun_path);
    tool_socket->acceptable = memory_check(
        event_new(tool_socket->base, fd, EV_READ | EV_PERSIST, on_acceptable, tool_socket));
    event_add(tool_socket->acceptable, NULL);
    return true;
}

bool tool_socket_open(const struct supervisor *supervisor,
                      const struct tool_socket_observer *observer, void *arg,
                      struct tool_socket **out, struct error *err)
{
    struct tool_socket *tool_socket = NEW(struct tool_socket);
    *tool_socket = (struct tool_socket){
        .base = supervisor->base,
        .observer = observer,
        .arg = arg,
        .fd = -1,
        .retry_timer = timer_new(supervisor->base, on_retry_timer, tool_socket),
    };
    if (!make_directory(tool_socket, err) ||
        !listen_in_directory(tool_socket, supervisor->settings.account, err)) {
        tool_socket_free(tool_socket);
        return false;
    }
    *out = tool_socket;
    return true;
}

void tool_socket_free(struct tool_socket *tool_socket)
{
    for (struct tool_connection *each = LIST_FIRST(&tool_socket->connections), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        connection_free(each);
    }
    if (tool_socket->acceptable != NULL)
        event_free(tool_socket->acceptable);
    event_free(tool_socket->retry_timer);
    closep(&tool_socket->fd);
    if (tool_socket->directory != NULL) {
        unlink(tool_socket->address.sun_path);
        rmdir(tool_socket->directory);
    }
    free(tool_socket->directory);
    free(tool_socket);
}

const char *tool_socket_path(const struct tool_socket *tool_socket)
{
    return tool_socket->address.sun_path;
}

void tool_socket_set_paused(struct tool_socket *tool_socket, bool is_paused)
{
    if (is_paused == tool_socket->is_paused)
        return;
    tool_socket->is_paused = is_paused;
    struct tool_connection *connection;
    LIST_FOREACH(connection, &tool_socket->connections, link)
        update_reading(connection);
}
