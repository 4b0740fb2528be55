#include "protocol/secret.h"

#include <sodium.h>

/* Comparing hashes, which have one size, hides the secret's length too. */
bool secret_equals_span(const char *secret, struct span given)
{
    unsigned char hashes[2][crypto_generichash_BYTES];
    const struct span texts[2] = {span_of(secret), given};
    for (size_t i = 0; i < 2; i++)
        crypto_generichash(hashes[i], sizeof hashes[i], (const unsigned char *)texts[i].data,
                           texts[i].size, NULL, 0);
    return sodium_memcmp(hashes[0], hashes[1], sizeof hashes[0]) == 0;
}

bool secret_equals(const char *secret, const char *given)
{
    return given != NULL && secret_equals_span(secret, span_of(given));
}
