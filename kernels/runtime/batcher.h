/*
 * Decides where text is cut into messages. A batch ends at a line's end where it has one, and never
 * inside a character. Lines keep their order across the two streams. Knows no clock and no lock.
 */
#pragma once

#include "support/buffer.h"

enum stream {
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_COUNT,
};

enum {
    BATCH_SIZE = 256 * 1024,           /* from here on, whole lines go without waiting for a tick */
    BATCH_MAX_LINE = 16 * 1024 * 1024, /* a longer line is cut */
    BATCH_MAX_HELD = 1024 * 1024,      /* for each stream, while closed */
};

typedef void batch_sink(void *arg, enum stream stream, struct span text);

/* Set sink and arg, and zero the rest. It starts closed. */
struct batcher {
    batch_sink *sink;
    void *arg;
    bool open;
    enum stream latest;
    size_t dropped;
    struct backlog {
        struct buffer text;
        bool waited; /* its unfinished line has seen a tick */
    } backlogs[STREAM_COUNT];
};

void batcher_add(struct batcher *batcher, enum stream stream, struct span text);

/* Sends whole lines, and unfinished ones that saw the last tick. Says if another tick is needed. */
bool batcher_tick(struct batcher *batcher);

/* Sends all whole characters now. */
void batcher_send(struct batcher *batcher);

/* Closing sends everything. Later text is held, up to a limit, and is sent on opening. */
void batcher_open(struct batcher *batcher);
void batcher_close(struct batcher *batcher);

void batcher_free(struct batcher *batcher);
