/* Reads a request's body where it lies, a piece at a time, and inflates it if need be. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <event2/buffer.h>

typedef bool payload_sink(void *arg, struct span bytes, struct error *err);

/* Leaves the body as it was. Stops when the sink fails. */
MUST_USE bool payload_read(struct evbuffer *body, bool is_gzip, payload_sink *sink, void *arg,
                           struct error *err);
