#include "server/contexts/event_log.h"

#include "protocol/emit.h"
#include "support/memory.h"

enum {
    FULL_BLOCK_SIZE = 32 * 1024 /* a block of this size takes no further event */
};

struct event_block {
    struct event_block *older;
    struct event_block *newer;
    int64_t first_seq;
    int64_t last_seq;
    struct buffer lines;
};

void event_log_free(struct event_log *log)
{
    while (log->oldest != NULL)
        event_log_drop(log);
}

static bool is_full(const struct event_block *block)
{
    return block->lines.size >= FULL_BLOCK_SIZE;
}

static void add_block(struct event_log *log)
{
    struct event_block *block = NEW(struct event_block);
    *block = (struct event_block){.older = log->newest, .first_seq = log->last_seq + 1};
    if (log->newest != NULL)
        log->newest->newer = block;
    else
        log->oldest = block;
    log->newest = block;
}

/* `event` is a line without its closing brace. */
static void append_event(struct event_log *log, struct span event)
{
    if (log->newest == NULL || is_full(log->newest))
        add_block(log);
    struct buffer *lines = &log->newest->lines;
    log->size -= lines->capacity;
    log->newest->last_seq = ++log->last_seq;
    buffer_reserve(lines, event.size + sizeof ",\"seq\":9223372036854775807}\n");
    buffer_add(lines, event.data, event.size);
    emit_integer_member(lines, "seq", log->last_seq);
    buffer_add_text(lines, "}\n");
    if (is_full(log->newest))
        buffer_shrink(lines);
    log->size += lines->capacity;
}

void event_log_append(struct event_log *log, struct span lines)
{
    for (struct span line; span_next_line(&lines, &line);)
        append_event(log, (struct span){line.data, line.size - strlen("}\n")});
}

struct span event_log_read(const struct event_log *log, int64_t *seq)
{
    const struct event_block *block = log->newest;
    while (block->first_seq > *seq + 1)
        block = block->older;
    struct span lines = buffer_span(&block->lines);
    for (int64_t skipped = block->first_seq; skipped <= *seq; skipped++)
        span_next_line(&lines, &(struct span){0});
    *seq = block->last_seq;
    return lines;
}

int64_t event_log_next_to_drop(const struct event_log *log)
{
    return log->oldest != log->newest ? log->oldest->last_seq : 0;
}

void event_log_drop(struct event_log *log)
{
    AUTO(freep) struct event_block *block = log->oldest;
    log->oldest = block->newer;
    if (log->oldest != NULL)
        log->oldest->older = NULL;
    else
        log->newest = NULL;
    log->dropped_seq = block->last_seq;
    log->size -= block->lines.capacity;
    buffer_free(&block->lines);
}

int64_t event_log_seq_of(struct span line)
{
    const char *colon = memrchr(line.data, ':', line.size);
    return strtoll(colon + 1, NULL, 10);
}
