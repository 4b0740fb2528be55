/* Compiler attributes and small macros that the whole project uses. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Calls release(&variable) when the variable leaves its scope. */
#define AUTO(release) __attribute__((cleanup(release), unused))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Frees the pointer that `pointer` points to. For AUTO(freep). */
static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd unless it is -1, and leaves -1 there. */
static inline void closep(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Returns *fd and leaves -1 there, so that an AUTO(closep) variable does not close it. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
