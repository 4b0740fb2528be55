#include "protocol/random.h"

#include "support/system.h"

#include <sodium.h>

/*
 * Fills `bytes` with a hash of the clocks, keyed by the system's random bytes. Machines that resume
 * from one snapshot may draw the same random bytes for a while, but not at the same instant.
 */
static void random_bytes(unsigned char *bytes, size_t size)
{
    unsigned char key[crypto_generichash_KEYBYTES];
    const int64_t clocks[] = {system_unix_ns(), system_monotonic_us()};
    randombytes_buf(key, sizeof key);
    crypto_generichash(bytes, size, (const unsigned char *)clocks, sizeof clocks, key, sizeof key);
}

void random_uuid(char uuid[UUID_SIZE])
{
    static const size_t group_sizes[] = {4, 2, 2, 2, 6};
    unsigned char bytes[16];
    random_bytes(bytes, sizeof bytes);
    bytes[6] = (unsigned char)(0x40 | (bytes[6] & 0x0f)); /* version 4 */
    bytes[8] = (unsigned char)(0x80 | (bytes[8] & 0x3f)); /* the variant of RFC 9562 */

    size_t used = 0;
    for (size_t group = 0; group < COUNT_OF(group_sizes); group++) {
        if (group > 0)
            *uuid++ = '-';
        sodium_bin2hex(uuid, 2 * group_sizes[group] + 1, bytes + used, group_sizes[group]);
        uuid += 2 * group_sizes[group];
        used += group_sizes[group];
    }
}

void random_key(char key[RANDOM_KEY_SIZE])
{
    unsigned char bytes[RANDOM_KEY_SIZE / 2];
    random_bytes(bytes, sizeof bytes);
    sodium_bin2hex(key, RANDOM_KEY_SIZE, bytes, sizeof bytes);
}
