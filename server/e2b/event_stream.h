/*
 * The client of one cell. Append events to `events`, and then send them. It gets keepalives, one
 * error at most, and the end; once it is gone, all calls do nothing.
 */
#pragma once

#include "common/http/stream.h"

#include <stdint.h>

/* Embed it, and keep it in place until audience_free. */
struct audience {
    struct buffer events;
    bool has_error;

    struct http_stream *stream; /* NULL once it is gone */
    struct event *keepalive;
    int max_output_mb;
    int64_t sent_size;
    void (*left)(struct audience *audience);
};

/* `left` is called from the loop if the client hangs up. A limit of 0 is none. */
void audience_open(struct audience *audience, const struct http_call *call, int max_output_mb,
                   void (*left)(struct audience *audience));
void audience_free(struct audience *audience);

static inline bool audience_is_there(const struct audience *audience)
{
    return audience->stream != NULL;
}

/* A second error becomes a line on stderr. */
void audience_add_error(struct audience *audience, const char *name, const char *value);

/* If the output is too much, ends the reply with an error that says so, and returns false. */
bool audience_send(struct audience *audience);

void audience_end(struct audience *audience);
