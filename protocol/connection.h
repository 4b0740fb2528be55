/*
 * Reads and writes Jupyter connection files, which say where a kernel listens and how its messages
 * are signed. The server writes each file (see runtime_dir.h), and the kernel reads it.
 */
#pragma once

#include "protocol/signer.h"

/* The five sockets of a Jupyter kernel. */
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
    TRANSPORT_IPC, /* Unix domain sockets */
};

/* The contents of a connection file. The struct holds no pointers, so there is nothing to free. */
struct connection {
    enum transport transport;
    char ip[256];             /* for ipc, a path prefix: each socket's path is "IP-PORT" */
    int ports[CHANNEL_COUNT]; /* indexed by enum channel_name */
    enum signature_scheme scheme;
    char key[256]; /* the signing key; if it is empty, messages are not signed */
};

/* Returns the channel's ZeroMQ address, such as "tcp://127.0.0.1:5555". The caller frees it. */
char *connection_endpoint(const struct connection *connection, enum channel_name channel);

/*
 * Reads the connection file at `path`. The five ports are required. The other members default to
 * tcp, 127.0.0.1, hmac-sha256 and no key. On failure, the error names the file and the cause.
 */
MUST_USE bool connection_load(const char *path, struct connection *connection, struct error *err);

/*
 * Writes a new connection file, and fails if `path` exists. The file gets mode 0600, because anyone
 * who can read the key can run code in the kernel.
 */
MUST_USE bool connection_save(const struct connection *connection, const char *path,
                              struct error *err);
