/*
 * Errors as values. A fallible function returns false and fills its caller's struct error; each
 * caller on the way up may add context, and the last one reports it.
 */
#pragma once

#include "support/cleanup.h"

#include <errno.h>
#include <stdbool.h>

enum error_kind {
    ERROR_SYSTEM,          /* not the caller's fault */
    ERROR_MALFORMED,       /* input of the wrong shape */
    ERROR_INVALID,         /* well-formed input that asks for something impossible */
    ERROR_NOT_FOUND,       /* the thing named does not exist */
    ERROR_UNAVAILABLE,     /* not now */
    ERROR_FORBIDDEN,       /* not for this caller */
    ERROR_CONFLICT,        /* not in the state that the thing is in */
    ERROR_LIMIT,           /* there are too many already */
    ERROR_UNAUTHENTICATED, /* the caller has not shown who they are */
    ERROR_TOO_LARGE,       /* input past a limit on its size */
    ERROR_NO_SPACE,        /* the disk is full */
    ERROR_TIMEOUT,         /* the caller's own deadline has passed */
    ERROR_UNSUPPORTED,     /* part of somebody's API that we do not offer */
    ERROR_UPSTREAM_GONE,   /* the sandbox is no more */
    ERROR_KIND_COUNT,
};

struct error {
    enum error_kind kind;
    char text[2048];
};

/* The formatting half of the macros below. A nonzero errnum appends its description. */
PRINTF_LIKE(4, 5)
void error_fill(struct error *err, enum error_kind kind, int errnum, const char *format, ...);
PRINTF_LIKE(2, 3) void error_prefix(struct error *err, const char *format, ...);

static inline bool error_failure(void)
{
    return false;
}

/* Each is false, for `return error_set(...)`; as macros, they let the analyzer see that. */
#define error_set(err, kind, ...) (error_fill(err, kind, 0, __VA_ARGS__), error_failure())
#define error_errno(err, ...) (error_fill(err, ERROR_SYSTEM, errno, __VA_ARGS__), error_failure())
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_failure())
