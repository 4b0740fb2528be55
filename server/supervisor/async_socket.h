/* A ZeroMQ socket on the event loop. */
#pragma once

#include "server/supervisor/supervisor.h"

struct channel;

/* Takes one message off the socket. Returns its size, or -1 if none was waiting. */
typedef ssize_t channel_reader(void *arg, void *socket);

/* Makes a socket of that ZeroMQ type, not yet connected. The reader must not free the channel. */
MUST_USE bool channel_new(const struct supervisor *supervisor, int type, channel_reader *reader,
                          void *arg, struct channel **out, struct error *err);

/* Takes NULL too. */
void channel_free(struct channel *channel);

/* The socket, for one use now. Any use can swallow a wake-up, so this schedules a read. */
void *channel_use(struct channel *channel);

/* Gives the reader a turn now. */
void channel_catch_up(struct channel *channel);

/* Whether a message is waiting. */
bool channel_has_input(struct channel *channel);
