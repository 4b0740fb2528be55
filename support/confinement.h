/*
 * What confines a process in a sandbox, apart from the namespaces. The gateway sends it as one
 * packet, and the process applies it to itself. The sandbox's init process does that, and so does
 * the Python that a shared fork server puts in the sandbox. Every other process there descends from
 * one of the two.
 */
#pragma once

#include "support/error.h"
#include "support/packet.h"

struct confinement {
    /* For each cgroup to join, its list of members, open for writing. */
    struct packet_fds cgroup_fds;
    long long data_limit_bytes;  /* RLIMIT_DATA; 0 leaves it as it is */
    struct span seccomp_program; /* in BPF; empty for no filter */
};

/* Queues the confinement on a Unix socket of type SEQPACKET. On failure, errno says why. */
MUST_USE bool confinement_send(int socket_fd, const struct confinement *confinement);

/*
 * Like confinement_apply, but applies only the cgroups and the limit on memory. This is for a
 * process that goes on to run an OCI runtime, which does the rest.
 */
MUST_USE bool confinement_apply_limits(int socket_fd, struct error *err);

/*
 * Waits for a confinement on the socket, and applies it to this process, which must have only one
 * thread. Also drops all capabilities for good. After a failure, the process must exit.
 */
MUST_USE bool confinement_apply(int socket_fd, struct error *err);
