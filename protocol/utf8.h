/*
 * Decodes and encodes UTF-8, one character at a time. The JSON emitter and scanner use this module,
 * as does code that forwards a stream of output and must not cut a character in two.
 */
#pragma once

#include "support/buffer.h"

#include <stdint.h>

enum {
    UTF8_REPLACEMENT = 0xfffd, /* U+FFFD, which stands in for invalid input */
    UTF8_MAX_SIZE = 4,         /* the bytes in the longest character */
};

/*
 * Returns the code point at *at, which must be before `end`, and advances *at past the character.
 * For invalid input, returns UTF8_REPLACEMENT and advances by at least one byte.
 */
uint32_t utf8_decode(const char **at, const char *end);

/* Writes the code point to `out`, without a NUL. Returns the number of bytes written. */
size_t utf8_encode(uint32_t code, char out[UTF8_MAX_SIZE]);

/* Returns the size of `text`, less the bytes of an incomplete character at its end. */
size_t utf8_complete_size(struct span text);

/* Returns true if the byte is inside a character, after its first byte. */
static inline bool utf8_is_continuation(int byte)
{
    return (byte & 0xc0) == 0x80;
}
