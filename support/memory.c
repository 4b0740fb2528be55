#include "support/memory.h"

#include "support/buffer.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void memory_exhausted(void)
{
    fputs("cellrun: out of memory\n", stderr);
    abort();
}

char *text_copy(const char *text)
{
    return memory_check(strdup(text));
}

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    if (size < 0)
        memory_exhausted();
    return text;
}

char *text_normalize(const char *text)
{
    struct span trimmed = span_trim(span_of(text));
    char *folded = memory_check(strndup(trimmed.data, trimmed.size));
    for (char *at = folded; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    return folded;
}

void text_replace(char **field, const char *text)
{
    free(*field);
    *field = text != NULL ? text_copy(text) : NULL;
}
