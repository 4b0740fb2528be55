#include "common/http/listen.h"

#include "support/memory.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    PICK_ATTEMPTS = 16
};

static in_port_t *port_of(struct sockaddr *address)
{
    return address->sa_family == AF_INET6 ? &((struct sockaddr_in6 *)address)->sin6_port
                                          : &((struct sockaddr_in *)address)->sin_port;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static void allow_reuse(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
}

/* Returns 0 or an errno. */
static int bind_one(struct listeners *listeners, const struct addrinfo *entry, bool is_picked)
{
    AUTO(closep) int fd = socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return errno;

    /*
     * A picked port is bound without SO_REUSEADDR, because on the second address it may be one that
     * is reserved for a starting kernel.
     */
    if (!is_picked)
        allow_reuse(fd);

    /* Accepted sockets inherit this. Without it, each event waits 40 ms for the last one's ACK. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    socklen_t size = entry->ai_addrlen;
    *port_of(entry->ai_addr) = htons((uint16_t)listeners->port);
    if (bind(fd, entry->ai_addr, size) < 0 || getsockname(fd, entry->ai_addr, &size) < 0)
        return errno;
    allow_reuse(fd); /* so that our closed connections do not keep the port in use */
    listeners->port = ntohs(*port_of(entry->ai_addr));
    listeners->is_exposed |= !is_loopback(entry->ai_addr);
    listeners->fds[listeners->count++] = take_fd(&fd);
    return 0;
}

/* Returns 0 or an errno. An address that this machine lacks is fine if another one works. */
static int bind_all(struct listeners *listeners, const struct addrinfo *entry, int port)
{
    *listeners = (struct listeners){.port = port};
    int errnum = 0;
    for (; entry != NULL && listeners->count < LISTENERS_MAX; entry = entry->ai_next) {
        errnum = bind_one(listeners, entry, port == 0);
        if (errnum != 0 && errnum != EADDRNOTAVAIL && errnum != EAFNOSUPPORT) {
            listeners_close(listeners);
            return errnum;
        }
    }
    return listeners->count > 0 ? 0 : errnum;
}

bool listeners_bind(struct listeners *listeners, const char *host, int port, const char *option,
                    struct error *err)
{
    /* With no name, getaddrinfo gives both loopback addresses, whatever /etc/hosts says. */
    const char *name = strcmp(host, "localhost") == 0 ? NULL : host;
    struct addrinfo *addresses;
    int code = getaddrinfo(name, "0", &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (code != 0)
        return error_set(err, ERROR_INVALID, "cannot listen on %s: %s; check --host", host,
                         gai_strerror(code));

    /* The port picked for the first address may be taken on the second. */
    int errnum = bind_all(listeners, addresses, port);
    for (int i = 1; port == 0 && errnum == EADDRINUSE && i < PICK_ATTEMPTS; i++)
        errnum = bind_all(listeners, addresses, port);
    freeaddrinfo(addresses);

    if (errnum == EADDRINUSE)
        return error_set(err, ERROR_UNAVAILABLE,
                         "port %d is in use on %s; stop what listens there, or choose another "
                         "with %s (0 picks a free one)",
                         port, host, option);
    if (errnum != 0)
        return error_set(err, ERROR_SYSTEM, "cannot listen on %s port %d: %s; check --host and %s",
                         host, port, strerror(errnum), option);
    return true;
}

bool listeners_listen(const struct listeners *listeners, struct error *err)
{
    for (size_t i = 0; i < listeners->count; i++)
        if (listen(listeners->fds[i], SOMAXCONN) < 0)
            return error_errno(err, "cannot listen on port %d", listeners->port);
    return true;
}

bool listeners_adopt(struct listeners *listeners, int fd, struct error *err)
{
    int is_listening = 0;
    int family = 0;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &(socklen_t){sizeof(int)});
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof(int)});

    /* gVisor does not tell whether a Unix socket listens. */
    if (!is_listening && (family != AF_UNIX || listen(fd, SOMAXCONN) < 0))
        return error_set(err, ERROR_INVALID, "--listen-fd: descriptor %d is no listening socket",
                         fd);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *listeners = (struct listeners){.fds = {fd}, .count = 1, .is_exposed = family != AF_UNIX};
    return true;
}

char *listeners_url(const struct listeners *listeners, const char *host)
{
    return text_format(strchr(host, ':') ? "http://[%s]:%d" : "http://%s:%d", host,
                       listeners->port);
}

void listeners_close(struct listeners *listeners)
{
    while (listeners->count > 0)
        close(listeners->fds[--listeners->count]);
}
