#include "kernels/runtime/batcher.h"

#include "protocol/utf8.h"

#include <sys/param.h>

static enum stream other_stream(enum stream stream)
{
    return stream == STREAM_STDOUT ? STREAM_STDERR : STREAM_STDOUT;
}

static struct span pending_span(const struct batcher *batcher, enum stream stream)
{
    return buffer_span(&batcher->pending[stream].text);
}

/* Sends the first `size` pending bytes of a stream as one batch. */
static void send_prefix(struct batcher *batcher, enum stream stream, size_t size)
{
    if (size == 0)
        return;
    struct pending_text *pending = &batcher->pending[stream];
    batcher->sink(batcher->arg, stream, (struct span){pending->text.data, size});
    buffer_drop(&pending->text, size);
    pending->has_seen_tick = false;
}

/* Returns the size of `text` up to and including its last newline, or 0 if it has none. */
static size_t complete_lines_size(struct span text)
{
    const char *newline = memrchr(text.data, '\n', text.size);
    return newline != NULL ? (size_t)(newline + 1 - text.data) : 0;
}

static void send_lines(struct batcher *batcher, enum stream stream)
{
    send_prefix(batcher, stream, complete_lines_size(pending_span(batcher, stream)));
}

static void send_characters(struct batcher *batcher, enum stream stream)
{
    send_prefix(batcher, stream, utf8_complete_size(pending_span(batcher, stream)));
}

static void hold_while_closed(struct batcher *batcher, enum stream stream, struct span text)
{
    struct buffer *held = &batcher->pending[stream].text;
    size_t kept = MIN(text.size, BATCH_MAX_HELD - held->size);
    buffer_add(held, text.data, kept);
    batcher->dropped_size += text.size - kept;
}

void batcher_add(struct batcher *batcher, enum stream stream, struct span text)
{
    if (text.size == 0)
        return;
    if (!batcher->is_open) {
        hold_while_closed(batcher, stream, text);
        return;
    }
    if (stream != batcher->last_stream)
        send_lines(batcher, batcher->last_stream);
    batcher->last_stream = stream;

    struct buffer *pending = &batcher->pending[stream].text;
    for (size_t done = 0; done < text.size; done += BATCH_SIZE) {
        struct span piece = {text.data + done, MIN(text.size - done, (size_t)BATCH_SIZE)};
        buffer_add(pending, piece.data, piece.size);
        if (pending->size >= BATCH_SIZE && complete_lines_size(piece) > 0)
            send_lines(batcher, stream);
        else if (pending->size >= BATCH_MAX_LINE)
            send_characters(batcher, stream);
    }
}

/* Does batcher_tick's work for one stream. */
static bool tick_stream(struct batcher *batcher, enum stream stream)
{
    struct pending_text *pending = &batcher->pending[stream];
    send_lines(batcher, stream);
    if (pending->has_seen_tick)
        send_characters(batcher, stream);
    pending->has_seen_tick = utf8_complete_size(pending_span(batcher, stream)) > 0;
    return pending->has_seen_tick;
}

bool batcher_tick(struct batcher *batcher)
{
    if (!batcher->is_open)
        return false;
    bool older_needs_tick = tick_stream(batcher, other_stream(batcher->last_stream));
    bool newer_needs_tick = tick_stream(batcher, batcher->last_stream);
    return older_needs_tick || newer_needs_tick;
}

void batcher_send(struct batcher *batcher)
{
    if (!batcher->is_open)
        return;
    send_characters(batcher, other_stream(batcher->last_stream));
    send_characters(batcher, batcher->last_stream);
}

void batcher_open(struct batcher *batcher)
{
    batcher->is_open = true;
    batcher_send(batcher);
    if (batcher->dropped_size == 0)
        return;

    /* Discard any character that the limit cut short, since its other bytes were dropped. */
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        batcher->dropped_size += pending_span(batcher, stream).size;
        buffer_clear(&batcher->pending[stream].text);
    }
    AUTO(buffer_free) struct buffer note = {0};
    buffer_printf(&note, "cellrun: dropped %zu bytes of output between cells; %d MiB is kept\n",
                  batcher->dropped_size, BATCH_MAX_HELD / (1024 * 1024));
    batcher->sink(batcher->arg, STREAM_STDERR, buffer_span(&note));
    batcher->dropped_size = 0;
}

void batcher_close(struct batcher *batcher)
{
    if (!batcher->is_open)
        return;
    enum stream older = other_stream(batcher->last_stream);
    send_prefix(batcher, older, pending_span(batcher, older).size);
    send_prefix(batcher, batcher->last_stream, pending_span(batcher, batcher->last_stream).size);
    batcher->is_open = false;
}

void batcher_free(struct batcher *batcher)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        buffer_free(&batcher->pending[stream].text);
}
