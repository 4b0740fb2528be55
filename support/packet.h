/* Sends and receives one packet, with descriptors attached, on a Unix socket of type SEQPACKET. */
#pragma once

#include "support/buffer.h"

enum {
    PACKET_MAX_FDS = 4,
    PACKET_MAX_SIZE = 64 * 1024,
};

struct packet_fds {
    int items[PACKET_MAX_FDS];
    size_t count;
};

/* Closes the descriptors, and leaves the set empty. */
void packet_fds_close(struct packet_fds *fds);

/*
 * Sends `bytes`, which must not be empty, and copies of `fds`. Never blocks. On failure, errno says
 * why.
 */
bool packet_send(int socket_fd, struct span bytes, struct packet_fds fds);

/*
 * Waits for a packet, and appends it to `bytes`. The caller closes `fds`, even after a failure. On
 * failure errno says why, and is EPIPE if the peer has closed its end.
 */
MUST_USE bool packet_receive(int socket_fd, struct buffer *bytes, struct packet_fds *fds);
