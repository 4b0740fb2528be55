#include "common/mcp/call_queue.h"

#include "support/memory.h"

struct queued_call {
    struct mcp_call_queue *queue;
    struct mcp_call *call;
    TAILQ_ENTRY(queued_call) link;
};

static void remove_from_queue(void *arg)
{
    struct queued_call *queued = arg;
    queued->call->on_cancel = NULL;
    TAILQ_REMOVE(queued->queue, queued, link);
    free(queued);
}

void mcp_call_queue_add(struct mcp_call_queue *queue, struct mcp_call *call)
{
    struct queued_call *queued = NEW(struct queued_call);
    *queued = (struct queued_call){.queue = queue, .call = call};
    TAILQ_INSERT_TAIL(queue, queued, link);
    call->on_cancel = remove_from_queue;
    call->arg = queued;
}

struct mcp_call *mcp_call_queue_take(struct mcp_call_queue *queue)
{
    if (TAILQ_EMPTY(queue))
        return NULL;
    struct mcp_call *call = TAILQ_FIRST(queue)->call;
    remove_from_queue(TAILQ_FIRST(queue));
    return call;
}
