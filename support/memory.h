/* Allocation that cannot fail: when memory runs out, the process says so and aborts. */
#pragma once

#include "support/cleanup.h"

_Noreturn void memory_exhausted(void);

/* Returns `pointer`, which came from some library's allocator. Aborts if it is NULL. */
static inline void *memory_check(void *pointer)
{
    if (pointer == NULL)
        memory_exhausted();
    return pointer;
}

/* These return new memory, which the caller frees. NEW's is zeroed. */
#define NEW(type) ((type *)memory_check(calloc(1, sizeof(type))))
char *text_copy(const char *text);
PRINTF_LIKE(1, 2) char *text_format(const char *format, ...);
char *text_normalize(const char *text); /* trims, and puts ASCII letters in lower case */
