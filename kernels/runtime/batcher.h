/*
 * Groups a cell's stdout and stderr text into batches, each of which becomes one Jupyter `stream`
 * message. A batch ends at a newline where possible, and not inside a UTF-8 character. Complete
 * lines keep their order across the two streams.
 *
 * A batcher is open while a cell runs and closed between cells. It has no timer and no lock: its
 * user, output.c, supplies both.
 */
#pragma once

#include "support/buffer.h"

/* STDOUT_FILENO plus one of these values is that stream's descriptor. */
enum stream {
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_COUNT,
};

/* Limits in bytes, for each stream. */
enum {
    BATCH_SIZE = 256 * 1024, /* with this much pending, complete lines do not wait for a tick */
    BATCH_MAX_LINE = 16 * 1024 * 1024, /* a longer line is split over several batches */
    BATCH_MAX_HELD = 1024 * 1024,      /* a closed batcher drops the text beyond this */
};

/* Receives one batch. `text` is valid only during the call. */
typedef void batch_sink(void *arg, enum stream stream, struct span text);

/* To initialize a batcher, set `sink` and `arg` and zero the rest. It starts closed. */
struct batcher {
    batch_sink *sink;
    void *arg; /* passed to the sink */
    bool is_open;
    enum stream last_stream; /* the stream that got text most recently while open */
    size_t dropped_size;     /* bytes dropped while closed, and not yet reported */
    struct pending_text {
        struct buffer text; /* added, but not yet sent */
        bool has_seen_tick; /* the incomplete line in `text` was there at the last tick */
    } pending[STREAM_COUNT];
};

/*
 * Copies text into the batcher. Sends batches at once if a size limit is reached, or if the text
 * before it belongs to the other stream.
 */
void batcher_add(struct batcher *batcher, enum stream stream, struct span text);

/*
 * Handles a timer tick: sends all complete lines, and any incomplete line that was already waiting
 * at the previous tick. Returns true if text remains for another tick to send.
 */
bool batcher_tick(struct batcher *batcher);

/*
 * Sends all pending text, except an incomplete UTF-8 character at its end. Does nothing while the
 * batcher is closed.
 */
void batcher_send(struct batcher *batcher);

/*
 * Opens the batcher and sends the text that it held while closed. If some of that text was dropped,
 * also sends a note on stderr that says how much.
 */
void batcher_open(struct batcher *batcher);

/*
 * Sends all pending bytes, even an incomplete character, and closes the batcher. Text added later
 * is held until batcher_open.
 */
void batcher_close(struct batcher *batcher);

/* Frees the pending text without sending it. */
void batcher_free(struct batcher *batcher);
