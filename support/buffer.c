#include "support/buffer.h"

#include "support/memory.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    FIRST_CAPACITY = 256,
    KEPT_CAPACITY = 1024 * 1024,
};

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

struct span span_without_bom(struct span text)
{
    bool has_mark = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0;
    return has_mark ? (struct span){text.data + 3, text.size - 3} : text;
}

struct span span_trim(struct span text)
{
    while (text.size > 0 && is_space(text.data[0]))
        text = (struct span){text.data + 1, text.size - 1};
    while (text.size > 0 && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

void buffer_grow(struct buffer *buffer, size_t room)
{
    size_t capacity = buffer->capacity > 0 ? 2 * buffer->capacity : FIRST_CAPACITY;
    if (capacity < buffer->size + room)
        capacity = buffer->size + room + FIRST_CAPACITY;
    buffer->data = memory_check(realloc(buffer->data, capacity));
    buffer->capacity = capacity;
}

void buffer_add_lines(struct buffer *buffer, struct span text)
{
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        const char *crlf = memmem(at, (size_t)(end - at), "\r\n", 2);
        buffer_add(buffer, at, (size_t)((crlf != NULL ? crlf : end) - at));
        at = crlf != NULL ? crlf + 1 : end;
    }
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = FIRST_CAPACITY / 2;;) {
        va_list args;
        va_start(args, format);
        int size = vsnprintf(buffer_reserve(buffer, room), room, format, args);
        va_end(args);
        if (size < 0)
            memory_exhausted();
        if ((size_t)size < room) {
            buffer->size += (size_t)size;
            return;
        }
        room = (size_t)size + 1;
    }
}

char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}

void buffer_drop(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (buffer->size > 0)
        memmove(buffer->data, buffer->data + size, buffer->size);
    else if (buffer->capacity > KEPT_CAPACITY)
        buffer_free(buffer);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_shrink(struct buffer *buffer)
{
    buffer->data = memory_check(realloc(buffer->data, buffer->size));
    buffer->capacity = buffer->size;
}

bool span_next_line(struct span *text, struct span *line)
{
    const char *newline = text->size > 0 ? memchr(text->data, '\n', text->size) : NULL;
    if (newline == NULL)
        return false;
    *line = (struct span){text->data, (size_t)(newline + 1 - text->data)};
    *text = (struct span){newline + 1, text->size - line->size};
    return true;
}
