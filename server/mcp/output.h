/*
 * Collects a cell's events as the content of a tool's result, within the sizes that MCP's clients
 * accept. Long text keeps its start and its end, and goes whole to a file. So does an image that
 * does not fit.
 */
#pragma once

#include "server/mcp/scratch.h"
#include "support/buffer.h"

#include <stdint.h>

enum {
    OUTPUT_MAX_TEXT_SIZE = 20000,
    OUTPUT_MAX_IMAGES_SIZE = 750 * 1000, /* in base64; some clients refuse a result of 1 MB */
};

struct output {
    struct scratch *scratch;
    struct buffer start; /* the text's first OUTPUT_MAX_TEXT_SIZE bytes */
    struct buffer end;   /* at least as many of its last bytes */
    int64_t size;
    struct buffer open_line; /* printed, but not in the text yet, since it may be overwritten */
    int fd;                  /* of the file with all of the text; -1 until there is one */
    char *path;
    int64_t saved_size;
    struct buffer images; /* their blocks, each after a comma */
    int image_count;
    int extra_image_count; /* that did not fit */
    bool is_error;
};

struct output output_new(struct scratch *scratch);
void output_free(struct output *output);

/* Adds one line of server/contexts/events.h. */
void output_add_event(struct output *output, struct span event);

/*
 * Returns the last line of the text so far, or its end. The span is valid until the output changes.
 */
struct span output_last_line(const struct output *output);

/* Appends the JSON array of blocks. `postscript`, which may be NULL, follows the text. */
void output_emit(struct output *output, const char *postscript, struct buffer *content);
