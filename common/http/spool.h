/* A queue of bytes in an unlinked temporary file, for what a slow client has not read yet. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/buffer.h>

/* Start it as SPOOL_EMPTY. The file exists only while there are bytes in it. */
struct spool {
    int fd;
    off_t front;
    off_t back;
};

#define SPOOL_EMPTY ((struct spool){.fd = -1})

static inline bool spool_is_empty(const struct spool *spool)
{
    return spool->front == spool->back;
}

/* Adds all the bytes or none. */
MUST_USE bool spool_add(struct spool *spool, struct span bytes, struct error *err);

/* Moves up to `most` of the oldest bytes to `out`. */
MUST_USE bool spool_take(struct spool *spool, struct evbuffer *out, size_t most, struct error *err);

void spool_clear(struct spool *spool);
