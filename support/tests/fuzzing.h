/* For fuzz targets. Each is a file tests/fuzz_NAME.c that defines fuzz(); see scripts/fuzz. */
#pragma once

#include "support/buffer.h"
#include "support/list.h"
#include "support/memory.h"

#include <stdint.h>

#define require(condition) ((condition) ? (void)0 : __builtin_trap())

static void fuzz(struct span input);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct span){(const char *)data, size});
    return 0;
}

/* Splits the input into lines, up to its first NUL. Adds empty lines until there are `least`. */
static inline struct list fuzz_lines(struct span input, size_t least)
{
    struct list lines = {0};
    AUTO(freep) char *text = memory_check(strndup(input.data, input.size));
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) != NULL;)
        list_add(&lines, text_copy(line));
    while (lines.count < least)
        list_add(&lines, text_copy(""));
    return lines;
}
