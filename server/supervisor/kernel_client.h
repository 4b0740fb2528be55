/* The client's end of the connection to one kernel: its channels, but for the heartbeat. */
#pragma once

#include "protocol/session.h"
#include "server/supervisor/supervisor.h"

struct link;

/* Neither may free the link. */
struct link_observer {
    /*
     * Borrows the message.
     * One that is malformed or wrongly signed is logged and never gets here.
     */
    void (*received)(void *arg, enum channel_name channel, const struct message *message);

    /* The kernel's end of iopub has closed, and all that it sent is here or waiting. */
    void (*hung_up)(void *arg);
};

/* Borrows supervisor and observer. The kernel need not be listening yet. `may_pause` is for one
 * that waits, and drops nothing, when we fall behind with its output. */
MUST_USE bool link_new(const struct supervisor *supervisor, const struct connection *connection,
                       bool may_pause, const struct link_observer *observer, void *arg,
                       struct link **out, struct error *err);

/* Takes NULL too. */
void link_free(struct link *link);

/* Queues the message, and gives its id. */
MUST_USE bool link_send(struct link *link, enum channel_name channel, const char *type,
                        struct message message, char id[MESSAGE_ID_SIZE], struct error *err);

/* Whether messages have arrived that the observer has not had yet. */
bool link_has_input(struct link *link);
