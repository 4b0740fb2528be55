/*
 * A queue of bytes in an unlinked temporary file, for output that a slow client has not read yet.
 * Disk space is given back as the bytes are taken. Private to common/http.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/buffer.h>

enum {
    SPOOL_MAX_SIZE = 64 * 1024 * 1024
};

/* Initialize it with SPOOL_EMPTY. The file exists only while there are bytes in it. */
struct spool {
    int fd;
    off_t front; /* the offset of the oldest byte */
    off_t back;  /* the offset after the newest byte */
};

#define SPOOL_EMPTY ((struct spool){.fd = -1})

static inline bool spool_is_empty(const struct spool *spool)
{
    return spool->front == spool->back;
}

/*
 * Returns true if `size` more bytes would leave the spool within SPOOL_MAX_SIZE, and within a
 * quarter of the space that its file system would have free without it.
 */
bool spool_has_room(const struct spool *spool, size_t size);

/* Appends all of the bytes, or else none. It does not check spool_has_room. */
MUST_USE bool spool_add(struct spool *spool, struct span bytes, struct error *err);

/* Moves up to `most` of the oldest bytes to `out`. */
MUST_USE bool spool_take(struct spool *spool, struct evbuffer *out, size_t most, struct error *err);

/* Drops the bytes and the file. */
void spool_clear(struct spool *spool);
