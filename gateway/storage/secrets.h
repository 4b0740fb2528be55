/*
 * The secrets in the store. Each value is encrypted with XChaCha20-Poly1305, and is bound to its
 * secret's id. The key is the BLAKE2b hash of the text in a key file. A temporary store
 * (store_make_temporary) has a key that exists only in memory.
 */
#pragma once

#include "gateway/storage/store.h"
#include "support/buffer.h"

#include <sodium.h>

enum {
    SECRET_MAX_VALUE_SIZE = 16 * 1024
};

/* The owner sets the path, which is borrowed, and zeroes the rest. */
struct secrets_key {
    const char *path; /* NULL if there is no home to have the file in */
    bool is_loaded;
    unsigned char bytes[crypto_aead_xchacha20poly1305_ietf_KEYBYTES];
};

/* Returns the path to use without --secrets-key-file, or NULL. The caller frees it. */
char *secrets_default_key_path(void);

/* Writes a new key to `path`, unless that file exists. */
MUST_USE bool secrets_make_key_file(const char *path, struct error *err);

/* What a client sends. */
struct secret_spec {
    const char *name; /* only for a new secret, as is the next */
    bool has_randomized_placeholder;
    const char *value;
    const char *metadata; /* a JSON object; NULL keeps what the secret has */
};

/* Sets *id, which the caller frees. Fails with ERROR_CONFLICT if the name is taken. */
MUST_USE bool secrets_create(struct store *store, struct secrets_key *key, struct secret_spec spec,
                             char **id, struct error *err);

/* Finds a secret by its id or its name. `store` may be NULL. The caller frees *id. */
MUST_USE bool secrets_find(struct store *store, const char *id_or_name, char **id,
                           struct error *err);

MUST_USE bool secrets_update(struct store *store, struct secrets_key *key, const char *id,
                             struct secret_spec spec, struct error *err);

MUST_USE bool secrets_delete(struct store *store, const char *id, struct error *err);

/*
 * Appends a header's `text`, with each secret's trimmed value in place of its placeholder. `store`
 * may be NULL.
 */
MUST_USE bool secrets_fill(struct store *store, struct secrets_key *key, const char *text,
                           struct buffer *filled, struct error *err);
