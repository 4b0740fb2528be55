#include "protocol/signer.h"

static const char *const scheme_names[] = {
    [SIGNATURE_SHA256] = "hmac-sha256",
    [SIGNATURE_SHA512] = "hmac-sha512",
    [SIGNATURE_BLAKE2B] = "hmac-blake2b",
};

const char *signature_scheme_name(enum signature_scheme scheme)
{
    return scheme_names[scheme];
}

bool signature_scheme_parse(const char *name, enum signature_scheme *scheme, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(scheme_names); i++) {
        if (strcasecmp(name, scheme_names[i]) == 0) {
            *scheme = (enum signature_scheme)i;
            return true;
        }
    }
    return error_set(
        err, ERROR_INVALID,
        "signature_scheme must be hmac-sha256, hmac-sha512 or hmac-blake2b, not \"%s\"", name);
}

static const unsigned char *bytes_of(struct span span)
{
    return (const unsigned char *)span.data;
}

void signer_init(struct signer *signer, enum signature_scheme scheme, struct span key)
{
    memset(signer, 0, sizeof *signer);
    signer->has_key = key.size > 0;
    signer->scheme = scheme;
    if (scheme == SIGNATURE_SHA256)
        crypto_auth_hmacsha256_init(&signer->sha256, bytes_of(key), key.size);
    else if (scheme == SIGNATURE_SHA512)
        crypto_auth_hmacsha512_init(&signer->sha512, bytes_of(key), key.size);
    else if (key.size > BLAKE2B_BLOCK_SIZE) /* HMAC replaces a long key by its hash */
        crypto_generichash_blake2b(signer->blake2b_key, MAC_SIZE, bytes_of(key), key.size, NULL, 0);
    else if (key.size > 0)
        memcpy(signer->blake2b_key, key.data, key.size);
}

/* Each sign_* function writes the HMAC of the four parts to `mac`, and returns its size. */

static size_t sign_sha256(const struct signer *signer, const struct span *parts, unsigned char *mac)
{
    crypto_auth_hmacsha256_state state = signer->sha256;
    for (size_t i = 0; i < SIGNED_PARTS; i++)
        crypto_auth_hmacsha256_update(&state, bytes_of(parts[i]), parts[i].size);
    crypto_auth_hmacsha256_final(&state, mac);
    return crypto_auth_hmacsha256_BYTES;
}

static size_t sign_sha512(const struct signer *signer, const struct span *parts, unsigned char *mac)
{
    crypto_auth_hmacsha512_state state = signer->sha512;
    for (size_t i = 0; i < SIGNED_PARTS; i++)
        crypto_auth_hmacsha512_update(&state, bytes_of(parts[i]), parts[i].size);
    crypto_auth_hmacsha512_final(&state, mac);
    return crypto_auth_hmacsha512_BYTES;
}

/* Computes one of the two hashes of an HMAC: that of the key XORed with `pad`, and then `parts`. */
static void hash_blake2b(const struct signer *signer, unsigned char pad, const struct span *parts,
                         size_t count, unsigned char *hash)
{
    unsigned char block[BLAKE2B_BLOCK_SIZE];
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = signer->blake2b_key[i] ^ pad;
    crypto_generichash_blake2b_state state;
    crypto_generichash_blake2b_init(&state, NULL, 0, MAC_SIZE);
    crypto_generichash_blake2b_update(&state, block, sizeof block);
    for (size_t i = 0; i < count; i++)
        crypto_generichash_blake2b_update(&state, bytes_of(parts[i]), parts[i].size);
    crypto_generichash_blake2b_final(&state, hash, MAC_SIZE);
}

/*
 * Implements HMAC (RFC 2104) itself: Jupyter knows only HMACs, and libsodium has no HMAC-BLAKE2b.
 */
static size_t sign_blake2b(const struct signer *signer, const struct span *parts,
                           unsigned char *mac)
{
    unsigned char inner[MAC_SIZE];
    hash_blake2b(signer, 0x36, parts, SIGNED_PARTS, inner);
    hash_blake2b(signer, 0x5c, &(struct span){(char *)inner, sizeof inner}, 1, mac);
    return MAC_SIZE;
}

struct span signer_sign(const struct signer *signer, const struct span parts[SIGNED_PARTS],
                        char hex[SIGNATURE_SIZE])
{
    if (!signer->has_key)
        return span_of("");

    unsigned char mac[MAC_SIZE];
    size_t size;
    if (signer->scheme == SIGNATURE_SHA256)
        size = sign_sha256(signer, parts, mac);
    else if (signer->scheme == SIGNATURE_SHA512)
        size = sign_sha512(signer, parts, mac);
    else
        size = sign_blake2b(signer, parts, mac);
    return span_of(sodium_bin2hex(hex, SIGNATURE_SIZE, mac, size));
}

bool signer_verify(const struct signer *signer, const struct span parts[SIGNED_PARTS],
                   struct span signature)
{
    if (!signer->has_key)
        return true;
    char hex[SIGNATURE_SIZE];
    struct span expected = signer_sign(signer, parts, hex);
    return signature.size == expected.size &&
           sodium_memcmp(signature.data, expected.data, expected.size) == 0;
}
