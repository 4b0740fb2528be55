/* Parses a form with the boundary "edge", and writes down what the parser says of it. */
#pragma once

#include "server/workspace/multipart.h"

static bool transcribe_begin(void *out, const char *name, const char *filename, struct error *err)
{
    buffer_printf(out, "<%s|%s>", name, filename != NULL ? filename : "none");
    return true;
}

static bool transcribe_add(void *out, struct span bytes, struct error *err)
{
    buffer_add(out, bytes.data, bytes.size);
    return true;
}

static bool transcribe_end(void *out, struct error *err)
{
    buffer_add_text(out, "</>");
    return true;
}

/* Gives the parser `step` bytes at a time. */
static inline bool transcribe(struct span form, size_t step, struct buffer *out, struct error *err)
{
    static const struct multipart_reader reader = {transcribe_begin, transcribe_add,
                                                   transcribe_end};
    AUTO(multipart_free) struct multipart parser = {0};
    bool parsed =
        multipart_start(&parser, "multipart/form-data; a=b;BOUNDARY=\"edge\"", &reader, out, err);
    for (size_t at = 0; parsed && at < form.size; at += step) {
        size_t left = form.size - at;
        parsed =
            multipart_add(&parser, (struct span){form.data + at, left < step ? left : step}, err);
    }
    return parsed && multipart_finish(&parser, err);
}
