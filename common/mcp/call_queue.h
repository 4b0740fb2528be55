/* Calls that wait for their interpreter to start. A call that is cancelled leaves the queue. */
#pragma once

#include "common/mcp/call.h"

#include <sys/queue.h>

/* Set it up with TAILQ_INIT. */
TAILQ_HEAD(mcp_call_queue, queued_call);

/* Takes the call over, with its `on_cancel`. */
void mcp_call_queue_add(struct mcp_call_queue *queue, struct mcp_call *call);

/* Removes and returns the oldest call. Returns NULL if the queue is empty. */
struct mcp_call *mcp_call_queue_take(struct mcp_call_queue *queue);
