#include "support/memory.h"

#include "support/buffer.h"

#include <ctype.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

void memory_exhausted(void)
{
    fputs("cellrun: out of memory\n", stderr);
    abort();
}

/* malloc serves the smallest size from the gaps for as long as there are any. */
void memory_fill_gaps(void)
{
    const size_t smallest_chunk = 4 * sizeof(size_t);
    const size_t most_bytes = 8 << 20; /* filling takes back pages that the system was given */
    const struct mallinfo2 heap = mallinfo2();
    size_t bytes = MIN(heap.fordblks - heap.keepcost, most_bytes);
    for (size_t left = bytes / smallest_chunk; left > 0; left--) {
        void *volatile filler = malloc(1); /* or the compiler would leave it out */
        (void)filler;
    }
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
