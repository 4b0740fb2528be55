/* Allocation that cannot fail: when memory runs out, the process says so and aborts. */
#pragma once

#include "support/cleanup.h"

/* Prints "out of memory" on stderr, and aborts. */
_Noreturn void memory_exhausted(void);

/* Returns `pointer`, which came from some library's allocator. Aborts if it is NULL. */
static inline void *memory_check(void *pointer)
{
    if (pointer == NULL)
        memory_exhausted();
    return pointer;
}

/* These return new memory, which the caller frees. NEW zeroes the memory that it returns. */
#define NEW(type) ((type *)memory_check(calloc(1, sizeof(type))))
char *text_copy(const char *text);
PRINTF_LIKE(1, 2) char *text_format(const char *format, ...);

/* Returns a trimmed copy of `text`, with ASCII letters in lower case. The caller frees it. */
char *text_normalize(const char *text);

/* Frees *field, and sets it to a copy of `text`, or to NULL if `text` is NULL. */
void text_replace(char **field, const char *text);
