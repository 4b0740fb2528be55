#include "gateway/egress/sockets.h"

#include "gateway/egress/netlink.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdalign.h>

enum {
    OPEN_STATES =
        1 << TCP_ESTABLISHED | 1 << TCP_SYN_SENT | 1 << TCP_FIN_WAIT1 | 1 << TCP_FIN_WAIT2,
    REPLY_SIZE = 16 * 1024,
};

static void add_request(struct buffer *out, int type, int flags, uint8_t family,
                        struct inet_diag_sockid id)
{
    const struct inet_diag_req_v2 request = {.sdiag_family = family,
                                             .sdiag_protocol = IPPROTO_TCP,
                                             .idiag_states = OPEN_STATES,
                                             .id = id};
    size_t offset = netlink_begin_message(out, type, flags);
    buffer_add(out, &request, sizeof request);
    netlink_end_message(out, offset);
}

/* An IPv6 socket reaches an IPv4 peer by a mapped address. */
static bool is_rejected(const struct inet_diag_msg *socket, socket_filter *should_keep, void *arg)
{
    const uint32_t *peer = socket->id.idiag_dst;
    if (socket->idiag_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(peer))
        return false;
    return !should_keep(arg, ntohs(socket->id.idiag_sport),
                        ntohl(peer[socket->idiag_family == AF_INET6 ? 3 : 0]));
}

/* Appends a request to destroy each socket of the family that `should_keep` rejects. */
static void list_rejected(int fd, uint8_t family, socket_filter *should_keep, void *arg,
                          struct buffer *requests)
{
    AUTO(buffer_free) struct buffer dump = {0};
    add_request(&dump, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, family, (struct inet_diag_sockid){0});
    send(fd, dump.data, dump.size, 0);

    alignas(struct nlmsghdr) char reply[REPLY_SIZE];
    for (ssize_t size; (size = recv(fd, reply, sizeof reply, 0)) > 0;) {
        for (size_t offset = 0; offset < (size_t)size;) {
            const struct nlmsghdr *message = (const struct nlmsghdr *)(reply + offset);
            const struct inet_diag_msg *socket = NLMSG_DATA(message);
            if (message->nlmsg_type == SOCK_DIAG_BY_FAMILY && is_rejected(socket, should_keep, arg))
                add_request(requests, SOCK_DESTROY, 0, family, socket->id);
            offset += NLMSG_ALIGN(message->nlmsg_len);
        }
    }
}

void sockets_abort(socket_filter *should_keep, void *arg)
{
    AUTO(closep) int fd = netlink_open(NETLINK_SOCK_DIAG);
    AUTO(buffer_free) struct buffer requests = {0};
    list_rejected(fd, AF_INET, should_keep, arg, &requests);
    list_rejected(fd, AF_INET6, should_keep, arg, &requests);
    if (requests.size > 0)
        (void)!netlink_send(fd, buffer_span(&requests)); /* a socket may have closed meanwhile */
}
