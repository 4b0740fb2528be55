/*
 * Byte strings. A span borrows its bytes, and need not end in a NUL. A buffer owns its bytes, and
 * grows as they are added. A zeroed buffer is valid and empty.
 */
#pragma once

#include "support/cleanup.h"

#include <stdbool.h>
#include <string.h>

struct span {
    const char *data;
    size_t size;
};

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static inline bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool span_equals(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Returns `text` without the ASCII white space at its two ends. */
struct span span_trim(struct span text);

/* Returns `text` without the byte order mark that Windows editors and PowerShell put first. */
struct span span_without_bom(struct span text);

/*
 * Moves the first line of *text, with its newline, to *line. Returns false, and changes nothing, if
 * *text has no newline.
 */
bool span_next_line(struct span *text, struct span *line);

/* Returns the buffer's contents. The span is valid until the buffer next changes. */
static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer->data ? buffer->data : "", buffer->size};
}

/* The slow path of buffer_reserve. */
void buffer_grow(struct buffer *buffer, size_t room);

/* Returns space for `room` more bytes. The caller then adds what it used to buffer->size. */
static inline char *buffer_reserve(struct buffer *buffer, size_t room)
{
    if (buffer->data == NULL || buffer->capacity - buffer->size < room)
        buffer_grow(buffer, room);
    return buffer->data + buffer->size;
}

static inline void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

/* Appends `text`, with each CRLF turned into LF. */
void buffer_add_lines(struct buffer *buffer, struct span text);

PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* Returns the contents as a C string, which the buffer still owns. */
char *buffer_text(struct buffer *buffer);

/* Removes the first `size` bytes. A large buffer that this empties gives its memory back. */
void buffer_drop(struct buffer *buffer, size_t size);

static inline void buffer_clear(struct buffer *buffer)
{
    buffer_drop(buffer, buffer->size);
}

/* Gives back the memory beyond the contents of a buffer that is not empty. */
void buffer_shrink(struct buffer *buffer);

/* Frees the buffer's memory, and leaves it empty and usable. */
void buffer_free(struct buffer *buffer);
