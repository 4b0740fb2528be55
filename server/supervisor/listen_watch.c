#include "server/supervisor/listen_watch.h"

#include "support/system.h"
#include "support/timer.h"

#include <arpa/inet.h>
#include <sys/param.h>

enum {
    MIN_INTERVAL_MS = 4,
    MAX_INTERVAL_MS = 100,
    WAIT_PER_INTERVAL = 32,
};

struct listen_watch {
    const struct connection *connection;
    int64_t started_at_ms;
    struct event *timer;
    void (*listening)(void *arg);
    void *arg;
};

/* Returns true if the shell port refuses connections. Any other failure is left to ZeroMQ. */
static bool is_tcp_port_closed(const struct connection *connection)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)connection->ports[CHANNEL_SHELL]),
        .sin_addr.s_addr = inet_addr(connection->ip),
    };
    AUTO(closep) int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
        return false;

    /* On loopback, the refusal has arrived by the time that connect() returns. */
    int errnum = errno;
    if (errnum == EINPROGRESS)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
    return errnum == ECONNREFUSED;
}

static bool is_listening(const struct connection *connection)
{
    if (connection->transport == TRANSPORT_TCP)
        return !is_tcp_port_closed(connection);
    AUTO(freep) char *endpoint = connection_endpoint(connection, CHANNEL_SHELL);
    return access(endpoint + strlen("ipc://"), F_OK) == 0;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct listen_watch *watch = arg;
    if (is_listening(watch->connection)) {
        watch->listening(watch->arg);
        return;
    }
    int64_t interval_ms = (system_monotonic_ms() - watch->started_at_ms) / WAIT_PER_INTERVAL;
    timer_start(watch->timer, MIN(MAX(interval_ms, MIN_INTERVAL_MS), MAX_INTERVAL_MS));
}

struct listen_watch *listen_watch_new(struct event_base *base, const struct connection *connection,
                                      void (*listening)(void *arg), void *arg)
{
    struct listen_watch *watch = NEW(struct listen_watch);
    *watch = (struct listen_watch){
        .connection = connection,
        .started_at_ms = system_monotonic_ms(),
        .timer = timer_new(base, on_timer, watch),
        .listening = listening,
        .arg = arg,
    };
    timer_start(watch->timer, MIN_INTERVAL_MS);
    return watch;
}

void listen_watch_free(struct listen_watch *watch)
{
    if (watch == NULL)
        return;
    event_free(watch->timer);
    free(watch);
}
