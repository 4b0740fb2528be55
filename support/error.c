#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct error *err, const char *cause)
{
    size_t used = strlen(err->text);
    int room = (int)(sizeof err->text - used);
    snprintf(err->text + used, (size_t)room, ": %.*s", room, cause);
}

void error_fill(struct error *err, enum error_kind kind, int errnum, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);

    err->kind = kind;
    if (errnum != 0)
        append_cause(err, strerror(errnum));
}

void error_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    append_cause(err, cause.text);
}
