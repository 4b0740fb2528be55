/*
 * Signs and verifies Jupyter messages, for message.c. A signature is the HMAC, in hex, of a
 * message's header, parent header, metadata and content. The connection file supplies the key and
 * the name of the hash function.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <sodium.h>

enum {
    SIGNED_PARTS = 4, /* header, parent header, metadata and content, in that order */
    BLAKE2B_BLOCK_SIZE = 128,
    MAC_SIZE = 64,                     /* the bytes in the longest HMAC of any scheme */
    SIGNATURE_SIZE = 2 * MAC_SIZE + 1, /* the room for that HMAC in hex, with a NUL */
};

enum signature_scheme {
    SIGNATURE_SHA256,
    SIGNATURE_SHA512,
    SIGNATURE_BLAKE2B,
};

/* A key, prepared for signing. The struct holds nothing that needs freeing. */
struct signer {
    bool has_key; /* an empty key turns signing off, as the protocol specifies */
    enum signature_scheme scheme;
    union {
        /* The HMAC's state after hashing the key. Each signature starts from a copy. */
        crypto_auth_hmacsha256_state sha256;
        crypto_auth_hmacsha512_state sha512;

        /* The padded key. BLAKE2b's state needs stricter alignment than malloc provides. */
        unsigned char blake2b_key[BLAKE2B_BLOCK_SIZE];
    };
};

/* Returns the name that connection files use for the scheme, such as "hmac-sha256". */
const char *signature_scheme_name(enum signature_scheme scheme);

/* Finds the scheme called `name`, ignoring case. Fails with ERROR_INVALID if there is none. */
MUST_USE bool signature_scheme_parse(const char *name, enum signature_scheme *scheme,
                                     struct error *err);

/* Prepares *signer, which keeps no pointer to `key`. */
void signer_init(struct signer *signer, enum signature_scheme scheme, struct span key);

/* Writes the signature to `hex` and returns a span of it. The span is empty if there is no key. */
struct span signer_sign(const struct signer *signer, const struct span parts[SIGNED_PARTS],
                        char hex[SIGNATURE_SIZE]);

/* Returns true if `signature` is correct, or if there is no key. Compares in constant time. */
MUST_USE bool signer_verify(const struct signer *signer, const struct span parts[SIGNED_PARTS],
                            struct span signature);
