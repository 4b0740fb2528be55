#include "protocol/signer.h"

static const char *const scheme_names[] = {
    [SIGNATURE_SHA256] = "hmac-sha256",
    [SIGNATURE_SHA512] = "hmac-sha512",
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
    return error_set(err, ERROR_INVALID,
                     "signature_scheme must be hmac-sha256 or hmac-sha512, not \"%s\"", name);
}

static const unsigned char *bytes_of(struct span span)
{
    return (const unsigned char *)span.data;
}

void signer_init(struct signer *signer, enum signature_scheme scheme, struct span key)
{
    *signer = (struct signer){.keyed = key.size > 0, .scheme = scheme};
    if (scheme == SIGNATURE_SHA256)
        crypto_auth_hmacsha256_init(&signer->sha256, bytes_of(key), key.size);
    else
        crypto_auth_hmacsha512_init(&signer->sha512, bytes_of(key), key.size);
}

struct span signer_sign(const struct signer *signer, const struct span parts[SIGNED_PARTS],
                        char hex[SIGNATURE_SIZE])
{
    if (!signer->keyed)
        return span_of("");

    struct signer running = *signer;
    unsigned char mac[crypto_auth_hmacsha512_BYTES];
    size_t size = sizeof mac;
    if (signer->scheme == SIGNATURE_SHA256) {
        for (size_t i = 0; i < SIGNED_PARTS; i++)
            crypto_auth_hmacsha256_update(&running.sha256, bytes_of(parts[i]), parts[i].size);
        crypto_auth_hmacsha256_final(&running.sha256, mac);
        size = crypto_auth_hmacsha256_BYTES;
    } else {
        for (size_t i = 0; i < SIGNED_PARTS; i++)
            crypto_auth_hmacsha512_update(&running.sha512, bytes_of(parts[i]), parts[i].size);
        crypto_auth_hmacsha512_final(&running.sha512, mac);
    }
    return span_of(sodium_bin2hex(hex, SIGNATURE_SIZE, mac, size));
}

bool signer_verify(const struct signer *signer, const struct span parts[SIGNED_PARTS],
                   struct span signature)
{
    if (!signer->keyed)
        return true;
    char hex[SIGNATURE_SIZE];
    struct span expected = signer_sign(signer, parts, hex);
    return signature.size == expected.size &&
           sodium_memcmp(signature.data, expected.data, expected.size) == 0;
}
