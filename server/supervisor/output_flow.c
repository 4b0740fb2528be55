#include "server/supervisor/output_flow.h"

/*
 * An overrun stops when it has passed both limits. Small messages on their way come to a few MiB.
 * Of large messages, there are those that were read ahead, and a few more in the kernel.
 */
enum {
    MAX_OVERRUN_SIZE = 16 * 1024 * 1024,
    MAX_OVERRUN_MESSAGES = READ_AHEAD_MESSAGES + 8,
};

void output_flow_want_pause(struct output_flow *flow, bool wants_pause)
{
    if (wants_pause != flow->wants_pause)
        *flow = (struct output_flow){.stage = flow->stage, .wants_pause = wants_pause};
}

void output_flow_advance(struct output_flow *flow, enum output_stage stage)
{
    if (stage > flow->stage)
        flow->stage = stage;
}

void output_flow_count(struct output_flow *flow, size_t size)
{
    flow->overrun_size += size;
    flow->overrun_messages++;
}

bool output_flow_must_pause(const struct output_flow *flow)
{
    if (!flow->wants_pause || flow->stage == OUTPUT_FINAL)
        return false;
    if (flow->stage == OUTPUT_RUNNING)
        return true;
    return flow->overrun_size >= MAX_OVERRUN_SIZE && flow->overrun_messages >= MAX_OVERRUN_MESSAGES;
}
