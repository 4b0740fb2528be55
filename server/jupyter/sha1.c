#include "server/jupyter/sha1.h"

#include <endian.h>
#include <stdint.h>

/* The names and the constants are those of RFC 3174. */
enum {
    BLOCK_SIZE = 64,
    ROUND_COUNT = 80,
    STATE_WORDS = 5,
};

static uint32_t rotate_left(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

/* Returns the round's function of b, c and d, plus the round's constant. */
static uint32_t mix(int round, uint32_t b, uint32_t c, uint32_t d)
{
    if (round < 20)
        return ((b & c) | (~b & d)) + 0x5a827999;
    if (round < 40)
        return (b ^ c ^ d) + 0x6ed9eba1;
    if (round < 60)
        return ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc;
    return (b ^ c ^ d) + 0xca62c1d6;
}

static void add_block(uint32_t h[STATE_WORDS], const char *block)
{
    uint32_t w[ROUND_COUNT];
    memcpy(w, block, BLOCK_SIZE);
    for (int t = 0; t < ROUND_COUNT; t++)
        w[t] = t < 16 ? be32toh(w[t]) : rotate_left(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 1);

    uint32_t v[STATE_WORDS]; /* A to E */
    memcpy(v, h, sizeof v);
    for (int t = 0; t < ROUND_COUNT; t++) {
        uint32_t next = rotate_left(v[0], 5) + mix(t, v[1], v[2], v[3]) + v[4] + w[t];
        memmove(&v[1], &v[0], sizeof v - sizeof v[0]);
        v[2] = rotate_left(v[2], 30);
        v[0] = next;
    }
    for (int i = 0; i < STATE_WORDS; i++)
        h[i] += v[i];
}

void sha1_hash(struct span input, unsigned char digest[SHA1_SIZE])
{
    AUTO(buffer_free) struct buffer padded = {0};
    uint64_t bit_count = htobe64(input.size * 8);
    buffer_add(&padded, input.data, input.size);
    buffer_add(&padded, "\x80", 1);
    while ((padded.size + sizeof bit_count) % BLOCK_SIZE != 0)
        buffer_add(&padded, "", 1);
    buffer_add(&padded, &bit_count, sizeof bit_count);

    uint32_t h[STATE_WORDS] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
    for (size_t at = 0; at < padded.size; at += BLOCK_SIZE)
        add_block(h, padded.data + at);
    for (int i = 0; i < STATE_WORDS; i++)
        h[i] = htobe32(h[i]);
    memcpy(digest, h, SHA1_SIZE);
}
