/* Decompresses a gzip stream that arrives in pieces of any size, in a fixed amount of memory. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

/* Receives the next decompressed bytes, which are valid only during the call. */
typedef bool gunzip_sink(void *arg, struct span bytes, struct error *err);

struct gunzip;

struct gunzip *gunzip_new(gunzip_sink *sink, void *arg);

/* Accepts NULL. */
void gunzip_free(struct gunzip *gunzip);

/* Fails as soon as the sink fails, or with ERROR_INVALID if the data is not gzip. */
MUST_USE bool gunzip_add(struct gunzip *gunzip, struct span compressed, struct error *err);

/* Call it at the end of the input. Fails with ERROR_INVALID if the data is truncated. */
MUST_USE bool gunzip_finish(const struct gunzip *gunzip, struct error *err);
