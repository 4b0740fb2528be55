/*
 * The Unix socket on which one cell's processes make their tool calls. It reads and writes the
 * lines of protocol/tool_protocol.h, and leaves their meaning to tool_calls.c, its only user.
 */
#pragma once

#include "server/supervisor/supervisor.h"

struct tool_socket;
struct tool_connection;

/* These are called from the loop, and must not free the socket. */
struct tool_socket_observer {
    /* Delivers a line. `json` has not been checked. It is empty if the line was too long. */
    void (*received)(void *arg, struct tool_connection *connection, int64_t number,
                     struct span json);

    /* Reports that a connection is about to be freed. */
    void (*closed)(void *arg, struct tool_connection *connection);
};

/* Listens in a new directory under TMPDIR. Only the kernels' user can connect. */
MUST_USE bool tool_socket_open(const struct supervisor *supervisor,
                               const struct tool_socket_observer *observer, void *arg,
                               struct tool_socket **out, struct error *err);

/* Closes every connection, without calling the observer, and removes the directory. */
void tool_socket_free(struct tool_socket *tool_socket);

const char *tool_socket_path(const struct tool_socket *tool_socket);

/* Stops or resumes reading from all connections. */
void tool_socket_set_paused(struct tool_socket *tool_socket, bool is_paused);

/* Queues a line. `json` must have no newline. */
void tool_connection_send(struct tool_connection *connection, int64_t number, struct span json);
