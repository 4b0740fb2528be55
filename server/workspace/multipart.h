/* Parses multipart/form-data from pieces of any size, and keeps no more than one part's headers. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

/* Any of these may fail, which ends the parse. */
struct multipart_reader {
    /* `filename` is NULL if the part has none. */
    bool (*begin)(void *arg, const char *name, const char *filename, struct error *err);
    bool (*add)(void *arg, struct span bytes, struct error *err);
    bool (*end)(void *arg, struct error *err);
};

/* A zeroed one is safe to free. */
struct multipart {
    const struct multipart_reader *reader;
    void *arg;
    char *delimiter;
    struct buffer held; /* what cannot be judged until more has come */
    enum {
        MULTIPART_PREAMBLE,
        MULTIPART_HEADERS, /* from the end of a delimiter */
        MULTIPART_CONTENT,
        MULTIPART_EPILOGUE,
    } state;
};

/* Takes the boundary from the value of a Content-Type header. Borrows the reader. */
MUST_USE bool multipart_start(struct multipart *parser, const char *content_type,
                              const struct multipart_reader *reader, void *arg, struct error *err);

MUST_USE bool multipart_add(struct multipart *parser, struct span bytes, struct error *err);

/* Fails unless the last delimiter has come. */
MUST_USE bool multipart_finish(const struct multipart *parser, struct error *err);

void multipart_free(struct multipart *parser);
