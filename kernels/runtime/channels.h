/*
 * A kernel's five ZeroMQ sockets: shell, control, iopub, stdin and heartbeat. The runtime sends and
 * receives all its Jupyter messages through this module. One mutex guards the sockets, so any
 * thread may call these functions.
 *
 * A message that cannot be sent is logged and lost; the caller does not have to handle that.
 */
#pragma once

#include "protocol/session.h"

struct channels;

/*
 * Binds the sockets to the addresses in `connection`. Messages that are dropped or cannot be sent
 * are logged to log_fd, which the caller keeps open. The caller frees *out with channels_free.
 */
MUST_USE bool channels_open(const struct connection *connection, int log_fd, struct channels **out,
                            struct error *err);

/*
 * Closes the sockets. Blocks until all queued messages have left the process, for one second at
 * most. Afterwards, calls that send or receive do nothing, and so does a second channels_close.
 */
void channels_close(struct channels *channels);

/* Closes the sockets if they are still open, and frees the struct. Accepts NULL. */
void channels_free(struct channels *channels);

/*
 * Returns a channel's ZMQ_FD, for poll(). That descriptor is edge-triggered and only means that a
 * message may have arrived, so receive until nothing is left before polling it again.
 */
int channels_fd(const struct channels *channels, enum channel_name name);

/*
 * Returns the next message on a channel, or NULL if none is waiting. Malformed and wrongly signed
 * messages are logged and skipped. The caller frees the result with message_freep.
 */
struct message *channels_receive(struct channels *channels, enum channel_name name);

/*
 * Sends a message to the client that sent `request`, with that request as its parent. Returns false
 * if sending failed. On the stdin channel, that means that the client has not connected to the
 * channel, and nothing is logged.
 */
bool channels_reply(struct channels *channels, enum channel_name name,
                    const struct message *request, const char *type, struct span content);

/* Sets the parent header for published messages that have none of their own. Copies `header`. */
void channels_set_parent(struct channels *channels, struct span header);

/* Appends the header last given to channels_set_parent, if any, to `header`. */
void channels_get_parent(struct channels *channels, struct buffer *header);

/*
 * Records that `request` came from cellrun's server. The server stops reading iopub while its own
 * client is behind, so the kernel must wait for the server for any length of time.
 */
void channels_attach_server(struct channels *channels, const struct message *request);

/* Returns true after channels_attach_server. */
bool channels_have_server(const struct channels *channels);

/*
 * Returns true if publishers should wait, because more than 1 MiB is queued on iopub. Without
 * cellrun's server, returns false once the subscribers have read nothing for a second, and until
 * they have caught up: a Jupyter client need not read iopub at all.
 */
bool channels_are_backed_up(struct channels *channels);

/*
 * Tells cellrun's server, if it is attached, that the kernel is about to exit. Waits up to a second
 * for the server to receive all that has been published. Discards any control requests meanwhile.
 */
void channels_deliver_before_exit(struct channels *channels);

/* Publishes a message on iopub. Never blocks; see backpressure.h. */
void channels_publish(struct channels *channels, const char *type, struct message message);

/* Publishes the `status` message, busy or idle, for a request. */
void channels_publish_status(struct channels *channels, const struct message *request, bool busy);

/*
 * Answers each new iopub subscription with iopub_welcome. A client that has received that message
 * knows that it will miss no later one.
 */
void channels_welcome_subscribers(struct channels *channels);

/*
 * Waits up to two seconds for the first iopub subscriber, because some clients send a cell before
 * their iopub socket has connected. Only the first call waits.
 */
void channels_await_subscriber(struct channels *channels);

/* Sends every waiting heartbeat message back to its sender. */
void channels_echo_heartbeats(struct channels *channels);
