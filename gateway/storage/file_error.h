/* Errors of calls on files, with a kind that follows from errno. */
#pragma once

#include "support/error.h"

static inline enum error_kind file_error_kind(int errnum)
{
    switch (errnum) {
    case ENOSPC:
    case EDQUOT:
        return ERROR_NO_SPACE;
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EEXIST:
        return ERROR_CONFLICT;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
    case ENXIO:
        return ERROR_INVALID;
    default:
        return ERROR_SYSTEM;
    }
}

/* Like error_errno. */
#define file_error(err, ...)                                                                       \
    (error_fill(err, file_error_kind(errno), errno, __VA_ARGS__), error_failure())
