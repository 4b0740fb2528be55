/* What a connection file says: where a kernel listens, and how its messages are signed. */
#pragma once

#include "protocol/signer.h"

enum channel_name {
    CHANNEL_SHELL,
    CHANNEL_CONTROL,
    CHANNEL_IOPUB,
    CHANNEL_STDIN,
    CHANNEL_HEARTBEAT,
    CHANNEL_COUNT,
};

enum transport {
    TRANSPORT_TCP,
    TRANSPORT_IPC,
};

/* Needs no release. */
struct connection {
    enum transport transport;
    char ip[256]; /* for ipc, the sockets' paths up to "-PORT" */
    int ports[CHANNEL_COUNT];
    enum signature_scheme scheme;
    char key[256];
};

/* The channel's ZeroMQ address. The caller frees it. */
char *connection_endpoint(const struct connection *connection, enum channel_name channel);

MUST_USE bool connection_load(const char *path, struct connection *connection, struct error *err);

/* Creates the file with mode 0600, since the key in it lets its reader run code. */
MUST_USE bool connection_save(const struct connection *connection, const char *path,
                              struct error *err);
