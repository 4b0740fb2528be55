#include "gateway/egress/netlink.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>

/* After glibc's headers, which these expect. */
#include <linux/netfilter/nfnetlink.h>

int netlink_open(int protocol)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
}

size_t netlink_begin_message(struct buffer *out, int type, int flags)
{
    const struct nlmsghdr header = {.nlmsg_type = (uint16_t)type,
                                    .nlmsg_flags = (uint16_t)(NLM_F_REQUEST | flags)};
    buffer_add(out, &header, sizeof header);
    return out->size - sizeof header;
}

void netlink_end_message(struct buffer *out, size_t offset)
{
    ((struct nlmsghdr *)(out->data + offset))->nlmsg_len = (uint32_t)(out->size - offset);
}

size_t netlink_begin_netfilter_message(struct buffer *out, int type, int flags, int resource)
{
    size_t offset = netlink_begin_message(out, type, flags);
    const struct nfgenmsg header = {.nfgen_family = AF_INET, .res_id = htons((uint16_t)resource)};
    buffer_add(out, &header, sizeof header);
    return offset;
}

void netlink_add(struct buffer *out, int type, const void *data, size_t size)
{
    const struct nlattr header = {.nla_len = (uint16_t)(sizeof header + size),
                                  .nla_type = (uint16_t)type};
    buffer_add(out, &header, sizeof header);
    buffer_add(out, data, size);
    buffer_add(out, "\0\0\0", NLMSG_ALIGN(size) - size);
}

void netlink_add_text(struct buffer *out, int type, const char *text)
{
    netlink_add(out, type, text, strlen(text) + 1);
}

void netlink_add_u16(struct buffer *out, int type, uint16_t value)
{
    netlink_add(out, type, &(uint16_t){htons(value)}, sizeof value);
}

void netlink_add_u32(struct buffer *out, int type, uint32_t value)
{
    netlink_add(out, type, &(uint32_t){htonl(value)}, sizeof value);
}

size_t netlink_begin_nested(struct buffer *out, int type)
{
    netlink_add(out, type | NLA_F_NESTED, "", 0);
    return out->size - sizeof(struct nlattr);
}

void netlink_end_nested(struct buffer *out, size_t offset)
{
    ((struct nlattr *)(out->data + offset))->nla_len = (uint16_t)(out->size - offset);
}

/* Linux handles the requests during the send, so any errors are queued by the time it returns. */
bool netlink_send(int fd, struct span messages)
{
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){(int)messages.size + 4096}, sizeof(int));
    if (send(fd, messages.data, messages.size, 0) < 0)
        return false;
    struct {
        struct nlmsghdr header;
        int error;
    } reply;
    int errnum = 0;
    for (ssize_t size; (size = recv(fd, &reply, sizeof reply, 0)) >= 0 || errno == ENOBUFS;)
        if (errnum == 0 && (size < 0 || reply.header.nlmsg_type == NLMSG_ERROR))
            errnum = size < 0 ? ENOBUFS : -reply.error;
    errno = errnum;
    return errnum == 0;
}
