/* Message signatures: an HMAC, in hex, of the header, parent header, metadata and content. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <sodium.h>

enum {
    SIGNED_PARTS = 4,
    BLAKE2B_BLOCK_SIZE = 128,
    MAC_SIZE = 64, /* of the longest */
    SIGNATURE_SIZE = 2 * MAC_SIZE + 1,
};

enum signature_scheme {
    SIGNATURE_SHA256,
    SIGNATURE_SHA512,
    SIGNATURE_BLAKE2B,
};

/* Holds the keyed state, which every signature starts from. Needs no release. */
struct signer {
    bool keyed; /* an empty key turns signing off, as the protocol says */
    enum signature_scheme scheme;
    union {
        crypto_auth_hmacsha256_state sha256;
        crypto_auth_hmacsha512_state sha512;
        unsigned char blake2b_key[BLAKE2B_BLOCK_SIZE]; /* its state needs more alignment */
    };
};

/* Schemes by the names that connection files use. */
const char *signature_scheme_name(enum signature_scheme scheme);
MUST_USE bool signature_scheme_parse(const char *name, enum signature_scheme *scheme,
                                     struct error *err);

void signer_init(struct signer *signer, enum signature_scheme scheme, struct span key);

/* Returns the signature, which it keeps in `hex`. */
struct span signer_sign(const struct signer *signer, const struct span parts[SIGNED_PARTS],
                        char hex[SIGNATURE_SIZE]);

/* Compares in constant time. */
MUST_USE bool signer_verify(const struct signer *signer, const struct span parts[SIGNED_PARTS],
                            struct span signature);
