#include "kernels/runtime/batcher.h"

#include "protocol/utf8.h"

#include <sys/param.h>

static enum stream other(enum stream stream)
{
    return stream == STREAM_STDOUT ? STREAM_STDERR : STREAM_STDOUT;
}

static struct span pending(const struct batcher *batcher, enum stream stream)
{
    return buffer_span(&batcher->backlogs[stream].text);
}

static void send_front(struct batcher *batcher, enum stream stream, size_t size)
{
    if (size == 0)
        return;
    struct backlog *backlog = &batcher->backlogs[stream];
    batcher->sink(batcher->arg, stream, (struct span){backlog->text.data, size});
    buffer_drop(&backlog->text, size);
    backlog->waited = false;
}

static size_t whole_lines_size(struct span text)
{
    const char *newline = memrchr(text.data, '\n', text.size);
    return newline != NULL ? (size_t)(newline + 1 - text.data) : 0;
}

static void send_lines(struct batcher *batcher, enum stream stream)
{
    send_front(batcher, stream, whole_lines_size(pending(batcher, stream)));
}

static void send_characters(struct batcher *batcher, enum stream stream)
{
    send_front(batcher, stream, utf8_complete_size(pending(batcher, stream)));
}

static void hold(struct batcher *batcher, enum stream stream, struct span text)
{
    struct buffer *held = &batcher->backlogs[stream].text;
    size_t kept = MIN(text.size, BATCH_MAX_HELD - held->size);
    buffer_add(held, text.data, kept);
    batcher->dropped += text.size - kept;
}

void batcher_add(struct batcher *batcher, enum stream stream, struct span text)
{
    if (text.size == 0)
        return;
    if (!batcher->open) {
        hold(batcher, stream, text);
        return;
    }
    if (stream != batcher->latest)
        send_lines(batcher, batcher->latest);
    batcher->latest = stream;

    struct buffer *backlog = &batcher->backlogs[stream].text;
    for (size_t done = 0; done < text.size; done += BATCH_SIZE) {
        struct span piece = {text.data + done, MIN(text.size - done, (size_t)BATCH_SIZE)};
        buffer_add(backlog, piece.data, piece.size);
        if (backlog->size >= BATCH_SIZE && whole_lines_size(piece) > 0)
            send_lines(batcher, stream);
        else if (backlog->size >= BATCH_MAX_LINE)
            send_characters(batcher, stream);
    }
}

static bool tick_stream(struct batcher *batcher, enum stream stream)
{
    struct backlog *backlog = &batcher->backlogs[stream];
    send_lines(batcher, stream);
    if (backlog->waited)
        send_characters(batcher, stream);
    backlog->waited = utf8_complete_size(pending(batcher, stream)) > 0;
    return backlog->waited;
}

bool batcher_tick(struct batcher *batcher)
{
    if (!batcher->open)
        return false;
    bool older_waits = tick_stream(batcher, other(batcher->latest));
    return tick_stream(batcher, batcher->latest) || older_waits;
}

void batcher_send(struct batcher *batcher)
{
    if (!batcher->open)
        return;
    send_characters(batcher, other(batcher->latest));
    send_characters(batcher, batcher->latest);
}

void batcher_open(struct batcher *batcher)
{
    batcher->open = true;
    batcher_send(batcher);
    if (batcher->dropped == 0)
        return;

    /* The limit may have cut a character, whose other bytes will never come. */
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        batcher->dropped += pending(batcher, stream).size;
        buffer_clear(&batcher->backlogs[stream].text);
    }
    AUTO(buffer_free) struct buffer note = {0};
    buffer_printf(&note, "cellrun: dropped %zu bytes of output between cells; %d MiB is kept\n",
                  batcher->dropped, BATCH_MAX_HELD / (1024 * 1024));
    batcher->sink(batcher->arg, STREAM_STDERR, buffer_span(&note));
    batcher->dropped = 0;
}

void batcher_close(struct batcher *batcher)
{
    if (!batcher->open)
        return;
    enum stream older = other(batcher->latest);
    send_front(batcher, older, pending(batcher, older).size);
    send_front(batcher, batcher->latest, pending(batcher, batcher->latest).size);
    batcher->open = false;
}

void batcher_free(struct batcher *batcher)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        buffer_free(&batcher->backlogs[stream].text);
}
