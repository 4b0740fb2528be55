/*
 * The server's end of the Jupyter connection to one kernel: sockets for the shell, control, iopub
 * and stdin channels. The heartbeat channel is not used.
 *
 * A kernel client sends and receives signed messages, and does not interpret them. Each struct
 * kernel (kernel.h) owns one client. Private to server/supervisor.
 */
#pragma once

#include "protocol/session.h"
#include "server/supervisor/message_builder.h"
#include "server/supervisor/supervisor.h"

enum {
    READ_AHEAD_MESSAGES = 16 /* the length of iopub's queue, with backpressure */
};

struct kernel_client;

/* Callbacks, which run on the event loop and must not free the client. */
struct kernel_client_observer {
    /*
     * Delivers a message, which is valid only during the call. Messages that are malformed or
     * wrongly signed are logged and dropped instead.
     */
    void (*received)(void *arg, enum channel_name channel, const struct message *message);

    /*
     * Reports that the kernel has closed its end of iopub. Everything that the kernel published has
     * either been delivered or is waiting in our socket.
     */
    void (*disconnected)(void *arg);

    /* Reports that a message from kernel_client_send_large could not be queued. */
    void (*send_failed)(void *arg);
};

/*
 * Creates the sockets, without connecting them. Borrows `supervisor`, `connection` and `observer`.
 *
 * Set `use_backpressure` only for a kernel that waits, rather than drops output, when we read too
 * slowly. The client then queues just a few iopub messages, instead of any number.
 */
MUST_USE bool kernel_client_new(const struct supervisor *supervisor,
                                const struct connection *connection, bool use_backpressure,
                                const struct kernel_client_observer *observer, void *arg,
                                struct kernel_client **out, struct error *err);

/*
 * Starts connecting, after which messages can be sent. Unless `is_listening` is set, retries every
 * 2 ms until the kernel listens.
 */
MUST_USE bool kernel_client_connect(struct kernel_client *client, bool is_listening,
                                    struct error *err);

/* Closes the sockets. Accepts NULL. */
void kernel_client_free(struct kernel_client *client);

/*
 * Queues `message` under a new header whose msg_type is `type`, and copies the header's msg_id to
 * `id`. Never blocks: fails if the socket's queue is full.
 */
MUST_USE bool kernel_client_send(struct kernel_client *client, enum channel_name channel,
                                 const char *type, struct message message, char id[MESSAGE_ID_SIZE],
                                 struct error *err);

/* Like kernel_client_send on the shell channel, but under the message's own header. */
MUST_USE bool kernel_client_forward(struct kernel_client *client, const struct message *message,
                                    struct error *err);

/*
 * Like kernel_client_send, but builds and signs the message on a worker thread first, so later
 * messages may overtake it. Copies `parent`. Cancels the channel's previous large message.
 */
void kernel_client_send_large(struct kernel_client *client, enum channel_name channel,
                              const char *type, struct span parent, struct message_builder builder,
                              char id[MESSAGE_ID_SIZE]);

/* Discards the channel's large message, if it has one that is still being built. */
void kernel_client_cancel_large(struct kernel_client *client, enum channel_name channel);

/* Stops or resumes reading iopub. Only for a client with `use_backpressure`. */
void kernel_client_set_paused(struct kernel_client *client, bool is_paused);

/* Returns true if messages on iopub or shell are waiting to be delivered to the observer. */
bool kernel_client_has_input(struct kernel_client *client);
