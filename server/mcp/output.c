#include "server/mcp/output.h"

#include "common/mcp/call.h"
#include "protocol/e2b/results.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "protocol/utf8.h"
#include "server/contexts/events.h"
#include "support/memory.h"
#include "support/system.h"

#include <inttypes.h>
#include <sodium.h>
#include <sys/param.h>

enum {
    MAX_ERROR_TEXT_SIZE = 10000, /* Claude Code cuts an error's text shorter than a result's */
    MAX_FILE_SIZE = 32 * 1024 * 1024,
    MAX_IMAGES = 20,
    MAX_OPEN_LINE_SIZE = 4096,
    MAX_PROGRESS_SIZE = 200,
};

struct output output_new(struct scratch *scratch)
{
    return (struct output){.scratch = scratch, .fd = -1};
}

void output_free(struct output *output)
{
    buffer_free(&output->start);
    buffer_free(&output->end);
    buffer_free(&output->open_line);
    buffer_free(&output->images);
    closep(&output->fd);
    free(output->path);
}

/* Text. */

static void save_text(struct output *output, struct span text, int64_t offset)
{
    text.size = MIN(text.size, (size_t)(MAX_FILE_SIZE - output->saved_size));
    if (output->fd >= 0 && offset == output->saved_size && system_write(output->fd, text))
        output->saved_size += (int64_t)text.size;
}

/* Call it while `start` still has all of the text. */
static void start_file(struct output *output)
{
    output->fd = scratch_create_text(output->scratch, &output->path);
    save_text(output, buffer_span(&output->start), 0);
}

static void add_text(struct output *output, struct span text)
{
    if (output->size <= OUTPUT_MAX_TEXT_SIZE &&
        output->size + (int64_t)text.size > OUTPUT_MAX_TEXT_SIZE)
        start_file(output);
    save_text(output, text, output->size);
    output->size += (int64_t)text.size;
    buffer_add(&output->start, text.data,
               MIN(text.size, OUTPUT_MAX_TEXT_SIZE - output->start.size));

    size_t kept_size = MIN(text.size, (size_t)OUTPUT_MAX_TEXT_SIZE);
    buffer_add(&output->end, text.data + text.size - kept_size, kept_size);
    if (output->end.size > (size_t)2 * OUTPUT_MAX_TEXT_SIZE)
        buffer_drop(&output->end, output->end.size - OUTPUT_MAX_TEXT_SIZE);
}

/* Drops what a carriage return overwrites, so that a progress bar leaves only its last state. */
static void drop_overwritten_text(struct buffer *text)
{
    size_t size = 0;
    size_t line_start = 0;
    for (size_t i = 0; i < text->size; i++) {
        char byte = text->data[i];
        if (size > 0 && text->data[size - 1] == '\r' && byte != '\r' && byte != '\n')
            size = line_start;
        text->data[size++] = byte;
        if (byte == '\n')
            line_start = size;
    }
    text->size = size;
}

/* Moves the first `size` bytes of `open_line` to the text. */
static void close_line(struct output *output, size_t size)
{
    if (size == 0)
        return;
    add_text(output, (struct span){output->open_line.data, size});
    buffer_drop(&output->open_line, size);
}

static void add_printed_text(struct output *output, struct span event)
{
    struct buffer *line = &output->open_line;
    events_decode_plain_text(scan_member(event, "text"), line);
    drop_overwritten_text(line);
    const char *newline = memrchr(buffer_text(line), '\n', line->size);
    if (newline != NULL)
        close_line(output, (size_t)(newline + 1 - line->data));
    if (line->size > MAX_OPEN_LINE_SIZE)
        close_line(output, line->size);
}

static void add_line(struct output *output, struct span text)
{
    close_line(output, output->open_line.size);
    if (output->end.size > 0 && output->end.data[output->end.size - 1] != '\n')
        add_text(output, span_of("\n"));
    add_text(output, text);
    if (text.size == 0 || text.data[text.size - 1] != '\n')
        add_text(output, span_of("\n"));
}

/* Returns up to `size` of the text's last bytes, from the start of a character. */
static struct span last_bytes(struct span text, size_t size)
{
    size_t start = text.size - MIN(size, text.size);
    while (start < text.size && utf8_is_continuation(text.data[start]))
        start++;
    return (struct span){text.data + start, text.size - start};
}

struct span output_last_line(const struct output *output)
{
    const struct buffer *newest = output->open_line.size > 0 ? &output->open_line : &output->end;
    struct span text = span_trim(last_bytes(buffer_span(newest), MAX_PROGRESS_SIZE));
    size_t start = text.size;
    while (start > 0 && text.data[start - 1] != '\n' && text.data[start - 1] != '\r')
        start--;
    return (struct span){text.data + start, text.size - start};
}

/* Events. */

static void save_image(struct output *output, const char *format, struct buffer *encoded)
{
    AUTO(buffer_free) struct buffer bytes = {0};
    unsigned char *room = (unsigned char *)buffer_reserve(&bytes, encoded->size);
    AUTO(freep) char *path = NULL;
    AUTO(closep) int fd = scratch_create_image(output->scratch, format, &path);
    bool is_saved = fd >= 0 &&
                    sodium_base642bin(room, encoded->size, encoded->data, encoded->size, NULL,
                                      &bytes.size, NULL, sodium_base64_VARIANT_ORIGINAL) == 0 &&
                    system_write(fd, buffer_span(&bytes));
    AUTO(freep)
    char *note =
        text_format("[An image does not fit in this result. %s%s]",
                    is_saved ? "It is saved as " : "", is_saved ? path : "It could not be saved.");
    add_line(output, span_of(note));
}

/* Returns false if the result has no image in that format. */
static bool add_image(struct output *output, struct span event, const char *format)
{
    AUTO(buffer_free) struct buffer lines = {0};
    scan_decode(scan_member(event, format), &lines);
    AUTO(buffer_free) struct buffer encoded = {0};
    for (char *rest = buffer_text(&lines), *line; (line = strsep(&rest, "\r\n")) != NULL;)
        buffer_add_text(&encoded, line);
    if (encoded.size == 0)
        return false;
    if (output->image_count >= MAX_IMAGES ||
        output->images.size + encoded.size > OUTPUT_MAX_IMAGES_SIZE) {
        if (++output->extra_image_count <= SCRATCH_MAX_IMAGE_FILES)
            save_image(output, format, &encoded);
        return true;
    }
    output->image_count++;
    buffer_printf(&output->images,
                  ",{\"type\":\"image\",\"mimeType\":\"image/%s\",\"data\":", format);
    emit_string(&output->images, buffer_span(&encoded));
    buffer_add_text(&output->images, "}");
    return true;
}

/* Adds a result's image if it has one, and else its plainest text. */
static void add_result(struct output *output, struct span event)
{
    if (add_image(output, event, "png") || add_image(output, event, "jpeg"))
        return;
    AUTO(buffer_free) struct buffer text = {0};
    results_decode_text(event, &text);
    add_line(output, buffer_span(&text));
}

static void add_error(struct output *output, struct span event)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(event, "traceback"), &text);
    if (text.size == 0) {
        scan_decode(scan_member(event, "name"), &text);
        buffer_add_text(&text, ": ");
        scan_decode(scan_member(event, "value"), &text);
    }
    add_line(output, buffer_span(&text));
    output->is_error = true;
}

void output_add_event(struct output *output, struct span event)
{
    struct span type = scan_member(event, "type");
    if (scan_is(type, "stdout") || scan_is(type, "stderr"))
        add_printed_text(output, event);
    else if (scan_is(type, "result"))
        add_result(output, event);
    else if (scan_is(type, "error"))
        add_error(output, event);
}

/* The result. */

static void add_shortened_text(struct output *output, size_t max_size, struct buffer *text)
{
    if (output->size <= OUTPUT_MAX_TEXT_SIZE)
        start_file(output);
    size_t start_size = max_size / 2;
    while (start_size > 0 && utf8_is_continuation(output->start.data[start_size]))
        start_size--;
    struct span end = last_bytes(buffer_span(&output->end), max_size / 2);

    buffer_add(text, output->start.data, start_size);
    buffer_printf(text, "\n[... %" PRId64 " bytes are left out here. ",
                  output->size - (int64_t)(start_size + end.size));
    if (output->saved_size == output->size)
        buffer_printf(text, "The whole output is in %s ...]\n", output->path);
    else if (output->saved_size > 0)
        buffer_printf(text, "Its first %" PRId64 " bytes are in %s ...]\n", output->saved_size,
                      output->path);
    else
        buffer_add_text(text, "They could not be saved to a file ...]\n");
    buffer_add(text, end.data, end.size);
}

void output_emit(struct output *output, const char *postscript, struct buffer *content)
{
    close_line(output, output->open_line.size);
    if (output->extra_image_count > SCRATCH_MAX_IMAGE_FILES) {
        AUTO(freep)
        char *note = text_format("[%d more images are left out.]",
                                 output->extra_image_count - SCRATCH_MAX_IMAGE_FILES);
        add_line(output, span_of(note));
    }
    size_t max_size = output->is_error ? MAX_ERROR_TEXT_SIZE : OUTPUT_MAX_TEXT_SIZE;
    AUTO(buffer_free) struct buffer text = {0};
    if (output->size > (int64_t)max_size)
        add_shortened_text(output, max_size, &text);
    else
        buffer_add(&text, output->start.data, output->start.size);
    if (postscript != NULL)
        buffer_printf(&text, "%s%s", text.size > 0 && text.data[text.size - 1] != '\n' ? "\n" : "",
                      postscript);
    if (text.size == 0)
        buffer_add_text(&text, output->image_count > 0 ? "(only images)" : "(no output)");

    emit_begin_array(content);
    mcp_add_text_block(content, buffer_span(&text));
    buffer_add(content, output->images.data, output->images.size);
    emit_end_array(content);
}
