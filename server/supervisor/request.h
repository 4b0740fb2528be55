/*
 * Follows one request to a kernel from its sending to its end, and interrupts it when asked to.
 * Private to server/supervisor.
 */
#pragma once

#include "server/supervisor/kernel_client.h"

struct request;

struct request_observer {
    void (*output)(void *arg, const struct message *message);
    void (*asked)(void *arg, struct span content);
    void (*finished)(void *arg, struct span reply);
    void (*signal)(void *arg);                    /* send the kernel SIGINT */
    void (*given_up)(void *arg, const char *why); /* the kernel is of no more use */
};

/* Serves one request after another. Borrows all that it is given. */
struct request *request_new(const struct supervisor *supervisor, struct link *link,
                            bool interrupt_by_message, const struct request_observer *observer,
                            void *arg);

/* Takes NULL too. */
void request_free(struct request *request);

bool request_is_open(const struct request *request);
void request_send(struct request *request, const char *type, struct message message);

/* Takes any message from the kernel, and ignores those that are not for the open request. */
void request_receive(struct request *request, enum channel_name channel,
                     const struct message *message);

/* Whether the kernel has asked for input, and has had no answer. */
bool request_awaits_answer(const struct request *request);
void request_answer(struct request *request, struct span line);

void request_interrupt(struct request *request);

/* Whether it has outlasted the grace after an interrupt. */
bool request_is_overdue(const struct request *request);
