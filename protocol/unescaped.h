/*
 * The inner loop that the JSON scanner (scan_check.c) and emitter (emit.c) share: it skips the
 * bytes of a string that need no escape, eight bytes at a time. Private to protocol/.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/*
 * Returns the position of the first byte that must be escaped in a JSON string, or `end` if there
 * is none. Those bytes are the quote, the backslash, the control characters and, with `ascii_only`,
 * every byte from 0x80.
 */
static inline const char *skip_unescaped(const char *at, const char *end, bool ascii_only)
{
    const uint64_t low_bits = 0x0101010101010101;
    const uint64_t high_bits = 0x8080808080808080;

    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        /*
         * Test all eight bytes at once. The three subtractions set the high bit of an ASCII byte
         * that is a control character, a quote or a backslash, respectively. If there is a match,
         * the loop below finds its position.
         */
        uint64_t borrows = (word - low_bits * ' ') | ((word ^ (low_bits * '"')) - low_bits) |
                           ((word ^ (low_bits * '\\')) - low_bits);
        uint64_t matches = ascii_only ? borrows | word : borrows & ~word;
        if ((matches & high_bits) != 0)
            break;
    }
    for (; at < end; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte == '"' || byte == '\\' || (ascii_only && byte >= 0x80))
            break;
    }
    return at;
}
