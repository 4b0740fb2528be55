/*
 * A kernel's five sockets, behind one lock so that any thread may use them.
 *
 * A channel's descriptor only says that something may have changed: after it wakes a poll, and
 * before waiting on it again, take from the channel until nothing is left.
 */
#pragma once

#include "protocol/session.h"

struct channels;

/* Binds the sockets. Borrows log_fd, where dropped messages are reported. */
MUST_USE bool channels_open(const struct connection *connection, int log_fd, struct channels **out,
                            struct error *err);

/*
 * Returns once all that was sent has left the process, or after a deadline.
 * Later calls do nothing.
 */
void channels_close(struct channels *channels);

void channels_free(struct channels *channels);

int channels_fd(const struct channels *channels, enum channel_name name);

/* The next good message, which the caller frees; NULL when none is waiting. */
struct message *channels_receive(struct channels *channels, enum channel_name name);

/* Sends to whoever made the request. On stdin, false says that they are not connected. */
bool channels_reply(struct channels *channels, enum channel_name name,
                    const struct message *request, const char *type, struct span content);

/* Copies the header that published messages get as their parent, unless they bring one. */
void channels_set_parent(struct channels *channels, struct span header);
void channels_get_parent(struct channels *channels, struct buffer *header);

void channels_publish(struct channels *channels, const char *type, struct message message);
void channels_publish_status(struct channels *channels, const struct message *request, bool busy);

/* Answers each new subscription with iopub_welcome, after which a client misses nothing. */
void channels_welcome_subscribers(struct channels *channels);

/* Some clients send a cell before their iopub has connected. Waits briefly, and only once. */
void channels_await_subscriber(struct channels *channels);

void channels_echo_heartbeats(struct channels *channels);
