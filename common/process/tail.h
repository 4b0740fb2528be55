/* A pipe for a child's own output, of which we keep the end, to explain a failed start. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/event.h>

struct tail;

/* Borrows base. The caller closes *writer_fd once the child has it. */
MUST_USE bool tail_new(struct event_base *base, struct tail **out, int *writer_fd,
                       struct error *err);

/* Takes NULL too. */
void tail_free(struct tail *tail);

typedef void tail_listener(void *arg, struct span bytes);

/* From now on, all that is read goes to the listener too. */
void tail_listen(struct tail *tail, tail_listener *listener, void *arg);

/* Reads what the pipe holds, without waiting for the loop. Takes NULL too. */
void tail_read_now(struct tail *tail);

/* The last lines written so far. Valid until the loop runs again. */
struct span tail_text(struct tail *tail);
