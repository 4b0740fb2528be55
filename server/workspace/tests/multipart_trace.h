/*
 * Records what the multipart parser reports about a form, for the unit test and the fuzzer. Each
 * part is traced as "<name|filename>content</>".
 */
#pragma once

#include "server/workspace/multipart.h"

static bool trace_part_begin(void *trace, const char *name, const char *filename, struct error *err)
{
    buffer_printf(trace, "<%s|%s>", name, filename != NULL ? filename : "none");
    return true;
}

static bool trace_part_data(void *trace, struct span bytes, struct error *err)
{
    buffer_add(trace, bytes.data, bytes.size);
    return true;
}

static bool trace_part_end(void *trace, struct error *err)
{
    buffer_add_text(trace, "</>");
    return true;
}

/*
 * Parses a form whose boundary is "edge", `chunk_size` bytes at a time, and appends its parts to
 * `trace`. Fails if the parser does.
 */
static inline bool trace_form(struct span form, size_t chunk_size, struct buffer *trace,
                              struct error *err)
{
    static const struct multipart_callbacks callbacks = {
        .on_part_begin = trace_part_begin,
        .on_part_data = trace_part_data,
        .on_part_end = trace_part_end,
    };
    const char *content_type = "multipart/form-data; a=b;BOUNDARY=\"edge\"";
    AUTO(multipart_free) struct multipart parser = {0};
    if (!multipart_init(&parser, content_type, &callbacks, trace, err))
        return false;
    for (size_t offset = 0; offset < form.size; offset += chunk_size) {
        size_t left = form.size - offset;
        struct span chunk = {form.data + offset, left < chunk_size ? left : chunk_size};
        if (!multipart_parse(&parser, chunk, err))
            return false;
    }
    return multipart_finish(&parser, err);
}
