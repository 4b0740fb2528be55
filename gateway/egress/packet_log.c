#include "gateway/egress/packet_log.h"

#include "gateway/egress/netlink.h"
#include "gateway/egress/nftables.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

enum {
    MAX_PACKETS_PER_READ = 64,
    MAX_MESSAGE_SIZE = 1024,
};

int packet_log_open(void)
{
    AUTO(buffer_free) struct buffer request = {0};
    size_t offset = netlink_begin_netfilter_message(
        &request, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0, NFT_LOG_GROUP);
    netlink_add(&request, NFULA_CFG_CMD, &(uint8_t){NFULNL_CFG_CMD_BIND}, 1);
    netlink_end_message(&request, offset);
    AUTO(closep) int fd = netlink_open(NETLINK_NETFILTER);
    return fd >= 0 && netlink_send(fd, buffer_span(&request)) ? take_fd(&fd) : -1;
}

/* Returns the start of the packet in a message, or an empty span. */
static struct span find_packet(struct span message)
{
    size_t offset = NLMSG_SPACE(sizeof(struct nfgenmsg));
    for (struct nlattr attribute; offset + sizeof attribute <= message.size;
         offset += NLMSG_ALIGN(attribute.nla_len)) {
        memcpy(&attribute, message.data + offset, sizeof attribute);
        if (attribute.nla_len < sizeof attribute || offset + attribute.nla_len > message.size)
            break;
        if (attribute.nla_type == NFULA_PAYLOAD)
            return (struct span){message.data + offset + sizeof attribute,
                                 attribute.nla_len - sizeof attribute};
    }
    return span_of("");
}

static void report(struct span packet, packet_log_listener *listener, void *arg)
{
    struct iphdr ip;
    if (packet.size < sizeof ip)
        return;
    memcpy(&ip, packet.data, sizeof ip);
    struct destination destination = {.address = ntohl(ip.daddr)};
    uint16_t port;
    size_t port_offset = (size_t)ip.ihl * 4 + offsetof(struct udphdr, dest); /* and TCP's */
    if ((ip.protocol != IPPROTO_TCP && ip.protocol != IPPROTO_UDP) ||
        packet.size < port_offset + sizeof port) {
        listener(arg, "IP", &destination);
        return;
    }
    memcpy(&port, packet.data + port_offset, sizeof port);
    destination.port = ntohs(port);
    listener(arg, ip.protocol == IPPROTO_TCP ? "TCP" : "UDP", &destination);
}

void packet_log_read(int fd, packet_log_listener *listener, void *arg)
{
    for (int i = 0; i < MAX_PACKETS_PER_READ; i++) {
        char message[MAX_MESSAGE_SIZE];
        ssize_t size = recv(fd, message, sizeof message, 0);
        if (size < 0 && errno != ENOBUFS)
            return;
        if (size > 0)
            report(find_packet((struct span){message, (size_t)size}), listener, arg);
    }
}
