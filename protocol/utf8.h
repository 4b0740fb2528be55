/* UTF-8, one character at a time. */
#pragma once

#include "support/buffer.h"

#include <stdint.h>

enum {
    UTF8_REPLACEMENT = 0xfffd,
    UTF8_MAX_SIZE = 4,
};

/* Reads the character at *at, before end, and moves past it. Bad bytes give UTF8_REPLACEMENT. */
uint32_t utf8_decode(const char **at, const char *end);

/* Returns the number of bytes written. */
size_t utf8_encode(uint32_t code, char out[UTF8_MAX_SIZE]);

/* The size of text without a last character whose remaining bytes are yet to come. */
size_t utf8_complete_size(struct span text);
