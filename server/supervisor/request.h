/*
 * Tracks a request on a kernel's shell channel until it finishes, and interrupts it on demand.
 *
 * A request has finished when both its reply (on shell) and its idle status (on iopub) have
 * arrived, in either order. If only one of the two arrives, it finishes after a period of silence.
 *
 * Each struct kernel (kernel.h) owns one struct request, and reuses it for one request after
 * another. Private to server/supervisor.
 */
#pragma once

#include "server/supervisor/output_flow.h"

struct request;

/* Callbacks, none of which may free the request. Their arguments last only for the call. */
struct request_observer {
    /* Delivers an iopub message that the request caused, other than a status. */
    void (*output)(void *arg, const struct message *message);

    /* Delivers the content of an input_request, which request_send_input answers. */
    void (*input_requested)(void *arg, struct span content);

    /* Delivers the content of the reply, which is empty if no reply came. */
    void (*finished)(void *arg, struct span reply);

    /* Asks the owner to send SIGINT to the kernel. */
    void (*send_sigint)(void *arg);

    /* Asks the owner to kill the kernel, which no longer responds. `why` is for kernel_kill. */
    void (*kill_kernel)(void *arg, const char *why);
};

/*
 * Creates a tracker with no request in progress. Interrupts are sent as interrupt_request messages
 * if `interrupt_by_message` is set, and otherwise as SIGINT. Borrows all of its arguments.
 */
struct request *request_new(const struct supervisor *supervisor, struct kernel_client *client,
                            bool interrupt_by_message, const struct request_observer *observer,
                            void *arg);

/* Frees the tracker without calling the observer. Accepts NULL. */
void request_free(struct request *request);

/* Returns true from request_send until the request has finished. */
bool request_is_active(const struct request *request);

/*
 * Sends a request whose msg_type is `type`. No other request may be active. If the message cannot
 * be queued, calls the observer's `kill_kernel`.
 */
void request_send(struct request *request, const char *type, struct message message);

/* Like request_send, for a message that is built on a worker thread. */
void request_send_large(struct request *request, const char *type, struct message_builder builder);

/* Like request_send, for kernel_forward. */
void request_forward(struct request *request, const struct message *message, bool has_reply);

/* Handles a message from the kernel. Ignores a message that is not about the active request. */
void request_receive(struct request *request, enum channel_name channel,
                     const struct message *message);

/* Asks for a pause in the active request's output, or ends the pause. See output_flow.h. */
void request_want_pause(struct request *request, bool wants_pause);

/* Returns true if a pause has been asked for, whether or not the request is overrunning it. */
bool request_wants_pause(const struct request *request);

/* Reports that the kernel is about to exit (OUTPUT_ENDING), or has exited (OUTPUT_FINAL). */
void request_advance_output(struct request *request, enum output_stage stage);

/* Returns true if the kernel has sent an input_request that has not been answered. */
bool request_awaits_input(const struct request *request);

/* Answers the pending input_request with `line`. */
void request_send_input(struct request *request, struct span line);

/*
 * Interrupts the active request, repeatedly, until it ends. Calls the observer's `kill_kernel` if
 * the request is still running after the supervisor's interrupt_grace_ms. Does nothing if no
 * request is active, or if the request is being interrupted already.
 */
void request_interrupt(struct request *request);

/* Returns true if the active request was still running interrupt_grace_ms after an interrupt. */
bool request_ignored_interrupt(const struct request *request);
