/*
 * Connects a ZeroMQ socket to the libevent loop, and calls a reader for each message that arrives.
 *
 * The descriptor that ZeroMQ offers for polling (ZMQ_FD) is edge-triggered, and any call on the
 * socket can consume the edge. This module makes sure that no message is left unread because of
 * that. Only kernel_client.c uses it.
 */
#pragma once

#include "server/supervisor/supervisor.h"

struct async_socket;

/*
 * Receives and handles one message from the ZeroMQ socket, without blocking. Returns the message's
 * size in bytes, or -1 if no message was waiting. A reader must not free the async_socket.
 */
typedef ssize_t async_socket_reader(void *arg, void *zmq_socket);

/* Creates an unconnected socket of a ZeroMQ `type`. A ZMQ_SUB socket subscribes to every topic. */
MUST_USE bool async_socket_new(const struct supervisor *supervisor, int type,
                               async_socket_reader *reader, void *arg, struct async_socket **out,
                               struct error *err);

/* Closes the socket and discards its queued messages. Accepts NULL. */
void async_socket_free(struct async_socket *socket);

/*
 * Returns the underlying ZeroMQ socket, and schedules a read in case the caller's use of the socket
 * consumes a wake-up. Call this function again for each use, instead of keeping the pointer.
 */
void *async_socket_use(struct async_socket *socket);

/* Stops or resumes calling the reader, which may itself call this function. */
void async_socket_set_paused(struct async_socket *socket, bool is_paused);

/* Passes one batch of waiting messages to the reader, without waiting for the event loop. */
void async_socket_read_now(struct async_socket *socket);

/* Returns true if a message is waiting to be read. */
bool async_socket_has_input(struct async_socket *socket);
