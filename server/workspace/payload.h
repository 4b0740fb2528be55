/*
 * Reads the body of an upload out of its evbuffer in pieces, and decompresses it if it is gzipped.
 * No second copy of the whole body is ever made.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/buffer.h>

/* Receives the next piece of the body, which is valid only during the call. */
typedef bool payload_sink(void *arg, struct span bytes, struct error *err);

/*
 * Passes the whole body to `sink`, piece by piece. `body` is not changed, so it can be read again.
 * Fails as soon as the sink fails, or with ERROR_INVALID if the gzip data is corrupt or truncated.
 */
MUST_USE bool payload_read(struct evbuffer *body, bool is_gzip, payload_sink *sink, void *arg,
                           struct error *err);
