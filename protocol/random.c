#include "protocol/random.h"

#include <sodium.h>

void random_uuid(char uuid[UUID_SIZE])
{
    static const size_t group_sizes[] = {4, 2, 2, 2, 6};
    unsigned char bytes[16];
    randombytes_buf(bytes, sizeof bytes);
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
    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(key, RANDOM_KEY_SIZE, bytes, sizeof bytes);
}
