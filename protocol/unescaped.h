/*
 * The inner loop of reading and writing JSON strings, eight bytes at a time.
 * Private to protocol.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/*
 * Returns the first byte that cannot stand for itself in a string, or end: a quote, a backslash, a
 * control character and, with ascii_only, any byte from 0x80.
 */
static inline const char *skip_plain(const char *at, const char *end, bool ascii_only)
{
    const uint64_t ones = 0x0101010101010101;
    const uint64_t tops = 0x8080808080808080;

    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        /* Each subtraction borrows into a byte's top bit only where that byte is a match. */
        uint64_t borrows =
            (word - ones * ' ') | ((word ^ (ones * '"')) - ones) | ((word ^ (ones * '\\')) - ones);
        if (((ascii_only ? borrows | word : borrows & ~word) & tops) != 0)
            break;
    }
    for (; at < end; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte == '"' || byte == '\\' || (ascii_only && byte >= 0x80))
            break;
    }
    return at;
}
