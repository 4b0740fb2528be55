/*
 * Errors as values. A function that can fail returns false and fills its caller's struct error.
 * Each caller on the way up may add context, and the last one reports the error.
 */
#pragma once

#include "support/cleanup.h"

#include <errno.h>
#include <stdbool.h>

/* What went wrong, in enough detail to choose an HTTP status. */
enum error_kind {
    ERROR_SYSTEM,          /* not the caller's fault */
    ERROR_MALFORMED,       /* input of the wrong shape */
    ERROR_INVALID,         /* well-formed input that asks for something impossible */
    ERROR_NOT_FOUND,       /* the thing named does not exist */
    ERROR_GONE,            /* the thing named existed, but is no longer kept */
    ERROR_UNAVAILABLE,     /* a temporary condition; trying again may work */
    ERROR_FORBIDDEN,       /* the caller may not do this */
    ERROR_CONFLICT,        /* the thing is in the wrong state for this */
    ERROR_LIMIT,           /* a limit on a count has been reached */
    ERROR_UNAUTHENTICATED, /* a token or key is missing or wrong */
    ERROR_TOO_LARGE,       /* input past a limit on its size */
    ERROR_NO_SPACE,        /* the disk is full */
    ERROR_TIMEOUT,         /* the caller's own deadline has passed */
    ERROR_UNSUPPORTED,     /* a feature that we do not implement */
    ERROR_UPSTREAM_GONE,   /* the server that a request was passed on to has ended */
    ERROR_KIND_COUNT,
};

struct error {
    enum error_kind kind;
    char text[2048];
};

/* These two implement the macros below. A nonzero errnum appends its description. */
PRINTF_LIKE(4, 5)
void error_fill(struct error *err, enum error_kind kind, int errnum, const char *format, ...);
PRINTF_LIKE(2, 3) void error_prefix(struct error *err, const char *format, ...);

static inline bool error_failure(void)
{
    return false;
}

/*
 * error_set fills the error; error_errno does so with ERROR_SYSTEM and appends errno's description;
 * error_wrap puts context before the text of an error that is already filled.
 *
 * All three evaluate to false, for `return error_set(...)`. They are macros so that the static
 * analyzer can see that.
 */
#define error_set(err, kind, ...) (error_fill(err, kind, 0, __VA_ARGS__), error_failure())
#define error_errno(err, ...) (error_fill(err, ERROR_SYSTEM, errno, __VA_ARGS__), error_failure())
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_failure())
