/*
 * A streaming parser for multipart/form-data, the format of file uploads. It accepts the body in
 * pieces of any size, and passes each part's content to callbacks as it arrives. Between calls it
 * buffers no more than the headers of one part.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

/* A callback's arguments are valid only during the call. If a callback fails, so does the parse. */
struct multipart_callbacks {
    /* Starts a part. `name` is "" if the part has no name, and `filename` NULL if it has none. */
    bool (*on_part_begin)(void *arg, const char *name, const char *filename, struct error *err);

    /* Delivers the next bytes of the part's content. `bytes` may be empty. */
    bool (*on_part_data)(void *arg, struct span bytes, struct error *err);

    bool (*on_part_end)(void *arg, struct error *err);
};

enum multipart_state {
    MULTIPART_PREAMBLE, /* before the first delimiter */
    MULTIPART_HEADERS,  /* from the end of a delimiter to the blank line after a part's headers */
    MULTIPART_CONTENT,  /* inside a part */
    MULTIPART_EPILOGUE, /* after the closing delimiter */
};

/* The parser. Its fields are private to multipart.c. */
struct multipart {
    const struct multipart_callbacks *callbacks;
    void *arg;
    char *delimiter;       /* CRLF, "--" and the boundary */
    struct buffer pending; /* input that cannot be parsed until more arrives */
    enum multipart_state state;
};

/*
 * Prepares to parse a body whose Content-Type header is `content_type`. Borrows `callbacks`, which
 * are called with `arg`. Fails with ERROR_INVALID if the header has no usable boundary.
 */
MUST_USE bool multipart_init(struct multipart *parser, const char *content_type,
                             const struct multipart_callbacks *callbacks, void *arg,
                             struct error *err);

/* Parses the next piece of the body. After a failure, the parser can only be freed. */
MUST_USE bool multipart_parse(struct multipart *parser, struct span bytes, struct error *err);

/* Checks that the body was complete: fails unless the closing delimiter has been parsed. */
MUST_USE bool multipart_finish(const struct multipart *parser, struct error *err);

/* Frees what the parser owns. A zeroed parser is safe to free. */
void multipart_free(struct multipart *parser);
