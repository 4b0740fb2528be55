#include "support/packet.h"

#include <errno.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

void packet_fds_close(struct packet_fds *fds)
{
    while (fds->count > 0)
        close(fds->items[--fds->count]);
}

bool packet_send(int socket_fd, struct span bytes, struct packet_fds fds)
{
    size_t fds_size = fds.count * sizeof(int);
    union control control = {.space = {0}};
    control.header.cmsg_len = CMSG_LEN(fds_size);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), fds.items, fds_size);
    const struct msghdr message = {
        .msg_iov = &(struct iovec){.iov_base = (char *)bytes.data, .iov_len = bytes.size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = fds.count > 0 ? CMSG_SPACE(fds_size) : 0,
    };
    return sendmsg(socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

bool packet_receive(int socket_fd, struct buffer *bytes, struct packet_fds *fds)
{
    union control control = {.space = {0}};
    struct msghdr message = {
        .msg_iov = &(struct iovec){buffer_reserve(bytes, PACKET_MAX_SIZE), PACKET_MAX_SIZE},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    *fds = (struct packet_fds){0};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC));
    if (size == 0)
        errno = EPIPE;
    if (size <= 0)
        return false;

    bytes->size += (size_t)size;
    if (control.header.cmsg_type == SCM_RIGHTS) {
        fds->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds->items, CMSG_DATA(&control.header), fds->count * sizeof(int));
    }
    if ((message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0) {
        errno = EMSGSIZE;
        return false;
    }
    return true;
}
