#include "protocol/random.h"

#include "support/system.h"

#include <sodium.h>

/* Machines that resume from one snapshot may give the same bytes for a while, but not at one
 * instant. */
static void draw(unsigned char *bytes, size_t size)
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
    draw(bytes, sizeof bytes);
    bytes[6] = (unsigned char)(0x40 | (bytes[6] & 0x0f)); /* version 4 */
    bytes[8] = (unsigned char)(0x80 | (bytes[8] & 0x3f)); /* the variant of RFC 9562 */

    for (size_t group = 0, used = 0; used < sizeof bytes; used += group_sizes[group++]) {
        if (group > 0)
            *uuid++ = '-';
        sodium_bin2hex(uuid, 2 * group_sizes[group] + 1, bytes + used, group_sizes[group]);
        uuid += 2 * group_sizes[group];
    }
}

void random_key(char key[RANDOM_KEY_SIZE])
{
    unsigned char bytes[RANDOM_KEY_SIZE / 2];
    draw(bytes, sizeof bytes);
    sodium_bin2hex(key, RANDOM_KEY_SIZE, bytes, sizeof bytes);
}
