/*
 * Reads a child process's output from a pipe, and keeps the last 1,500 bytes. When the child fails,
 * they go in the error message.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/event.h>

struct tail;

/*
 * Makes the pipe, and reads it on `base`. The caller gives *writer_fd to the child, and closes it.
 */
MUST_USE bool tail_new(struct event_base *base, struct tail **out, int *writer_fd,
                       struct error *err);

/* Closes the pipe. Accepts NULL. */
void tail_free(struct tail *tail);

typedef void tail_listener(void *arg, struct span bytes);

/* From now on, passes everything that is read to `listener` as well. */
void tail_listen(struct tail *tail, tail_listener *listener, void *arg);

/* Reads what is in the pipe now, without waiting for the event loop. Accepts NULL. */
void tail_read_now(struct tail *tail);

/* Returns the end of the output so far, trimmed. The span is valid until the pipe is next read. */
struct span tail_text(struct tail *tail);
