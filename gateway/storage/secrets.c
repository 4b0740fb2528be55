#include "gateway/storage/secrets.h"

#include "gateway/storage/state_dir.h"
#include "protocol/random.h"
#include "support/memory.h"
#include "support/system.h"

#include <ctype.h>
#include <libgen.h>
#include <sys/file.h>

#define ID_PREFIX "sec_"
#define PLACEHOLDER_START "${e2b.secrets."
#define RANDOMIZED_PREFIX "v2."

enum {
    MAX_NAME_SIZE = 128,
    MIN_KEY_TEXT_SIZE = 32,
    NONCE_SIZE = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    TAG_SIZE = crypto_aead_xchacha20poly1305_ietf_ABYTES,
    MAX_ENCRYPTED_SIZE = NONCE_SIZE + SECRET_MAX_VALUE_SIZE + TAG_SIZE,
};

/* The key. */

char *secrets_default_key_path(void)
{
    const char *config_home = system_variable("XDG_CONFIG_HOME", "");
    if (config_home[0] == '/')
        return system_absolute_path("cellrun/secrets.key", config_home);
    const char *home = system_variable("HOME", "");
    return home[0] == '/' ? system_absolute_path(".config/cellrun/secrets.key", home) : NULL;
}

/* The lock keeps two gateways from each writing a key. */
bool secrets_make_key_file(const char *path, struct error *err)
{
    if (access(path, F_OK) == 0)
        return true;
    AUTO(freep) char *copy = text_copy(path);
    const char *directory = dirname(copy);
    if (!state_dir_make_directories(directory, err))
        return false;
    AUTO(closep) int lock_fd = store_lock_directory(directory, LOCK_EX);
    if (access(path, F_OK) == 0)
        return true;
    char digits[RANDOM_KEY_SIZE];
    random_key(digits);
    AUTO(freep) char *line = text_format("%s\n", digits);
    if (!state_dir_write_file(path, span_of(line), 0600, err))
        return false;
    fsync(lock_fd);
    return true;
}

static bool read_key_file(struct secrets_key *key, bool may_make, struct error *err)
{
    if (key->path == NULL)
        return error_set(err, ERROR_INVALID, "it is needed, as HOME is not set");
    if (may_make && !secrets_make_key_file(key->path, err))
        return false;
    AUTO(buffer_free) struct buffer contents = {0};
    if (!system_read_file(key->path, SMALL_FILE_SIZE, &contents))
        return error_errno(err, "cannot read %s", key->path);
    const struct span text = span_trim(span_without_bom(buffer_span(&contents)));
    if (text.size < MIN_KEY_TEXT_SIZE)
        return error_set(err, ERROR_SYSTEM, "%s must have at least %d random characters", key->path,
                         MIN_KEY_TEXT_SIZE);
    crypto_generichash(key->bytes, sizeof key->bytes, (const unsigned char *)text.data, text.size,
                       NULL, 0);
    return true;
}

static bool load_key(const struct store *store, struct secrets_key *key, bool may_make,
                     struct error *err)
{
    if (key->is_loaded)
        return true;
    if (store->owner[0] != '\0')
        crypto_aead_xchacha20poly1305_ietf_keygen(key->bytes);
    else if (!read_key_file(key, may_make, err))
        return error_wrap(err, "--secrets-key-file");
    key->is_loaded = true;
    return true;
}

/* Encrypting. The stored text is the nonce and then the ciphertext, in hex. */

/* The caller frees the text. */
static char *encrypt_value(const struct secrets_key *key, const char *id, const char *value)
{
    unsigned char bytes[MAX_ENCRYPTED_SIZE];
    randombytes_buf(bytes, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(
        bytes + NONCE_SIZE, NULL, (const unsigned char *)value, strlen(value),
        (const unsigned char *)id, strlen(id), NULL, bytes, key->bytes);
    size_t size = NONCE_SIZE + strlen(value) + TAG_SIZE;
    return sodium_bin2hex(memory_check(malloc(2 * size + 1)), 2 * size + 1, bytes, size);
}

/* Appends the value. Returns false if it was encrypted under another key, or is damaged. */
static bool decrypt_value(const struct secrets_key *key, const char *id, const char *hex,
                          struct buffer *out)
{
    unsigned char bytes[MAX_ENCRYPTED_SIZE];
    size_t size;
    if (sodium_hex2bin(bytes, sizeof bytes, hex, strlen(hex), NULL, &size, NULL) < 0 ||
        size < NONCE_SIZE + TAG_SIZE)
        return false;
    unsigned char *value = (unsigned char *)buffer_reserve(out, size);
    if (crypto_aead_xchacha20poly1305_ietf_decrypt(value, NULL, NULL, bytes + NONCE_SIZE,
                                                   size - NONCE_SIZE, (const unsigned char *)id,
                                                   strlen(id), bytes, key->bytes) < 0)
        return false;
    out->size += size - NONCE_SIZE - TAG_SIZE;
    return true;
}

/* Records. */

bool secrets_find(struct store *store, const char *id_or_name, char **id, struct error *err)
{
    AUTO(freep) char *wanted = text_normalize(id_or_name);
    AUTO(list_free) struct list found = {0};
    if (store != NULL &&
        !database_run(store->database,
                      "SELECT id FROM secrets WHERE owner = ?1 AND ?2 IN (id, name)",
                      SQL_VALUES(store->owner, wanted), &found, err))
        return false;
    if (found.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no secret %.200s", id_or_name);
    *id = text_copy(found.items[0]);
    return true;
}

static bool check_new_name(struct store *store, const char *name, struct error *err)
{
    bool is_valid = name[0] != '\0' && name[0] != '.' && strlen(name) <= MAX_NAME_SIZE &&
                    !text_starts_with(name, ID_PREFIX) &&
                    !text_starts_with(name, RANDOMIZED_PREFIX);
    for (const char *at = name; *at != '\0'; at++)
        if (!isalnum((unsigned char)*at) && strchr("_-.", *at) == NULL)
            is_valid = false;
    if (!is_valid)
        return error_set(err, ERROR_INVALID,
                         "a secret's name has 1 to %d of A-Z, a-z, 0-9, \"_\", \"-\" and \".\", "
                         "and does not start with a dot, " ID_PREFIX " or " RANDOMIZED_PREFIX,
                         MAX_NAME_SIZE);
    AUTO(freep) char *other_id = NULL;
    if (secrets_find(store, name, &other_id, err))
        return error_set(err, ERROR_CONFLICT, "the secret %s exists already", name);
    return err->kind == ERROR_NOT_FOUND;
}

static bool check_value(const char *value, struct error *err)
{
    if (strlen(value) > SECRET_MAX_VALUE_SIZE)
        return error_set(err, ERROR_INVALID, "a secret's value may have %d bytes at most",
                         SECRET_MAX_VALUE_SIZE);
    return true;
}

bool secrets_create(struct store *store, struct secrets_key *key, struct secret_spec spec,
                    char **id, struct error *err)
{
    AUTO(freep) char *name = text_normalize(spec.name);
    if (!check_new_name(store, name, err) || !check_value(spec.value, err) ||
        !load_key(store, key, true, err))
        return false;
    char digits[RANDOM_KEY_SIZE];
    random_key(digits);
    *id = text_format(ID_PREFIX "%.24s", digits);
    random_key(digits);
    AUTO(freep)
    char *placeholder = spec.has_randomized_placeholder
                            ? text_format(PLACEHOLDER_START RANDOMIZED_PREFIX "%.40s}", digits)
                            : text_format(PLACEHOLDER_START "%s}", name);
    AUTO(freep) char *encrypted = encrypt_value(key, *id, spec.value);
    return database_run(
        store->database,
        "INSERT INTO secrets VALUES (?1, ?2, ?3, ?4, 1, coalesce(?5, '{}'), ?6, " SQL_NOW
        ", " SQL_NOW ")",
        SQL_VALUES(*id, store->owner, name, placeholder, spec.metadata, encrypted), NULL, err);
}

bool secrets_update(struct store *store, struct secrets_key *key, const char *id,
                    struct secret_spec spec, struct error *err)
{
    if (!check_value(spec.value, err) || !load_key(store, key, true, err))
        return false;
    AUTO(freep) char *encrypted = encrypt_value(key, id, spec.value);
    return database_run(
        store->database,
        "UPDATE secrets SET version = version + 1, metadata = coalesce(?2, metadata),"
        "  encrypted_value = ?3, updated = " SQL_NOW " WHERE id = ?1",
        SQL_VALUES(id, spec.metadata, encrypted), NULL, err);
}

bool secrets_delete(struct store *store, const char *id, struct error *err)
{
    return database_run(store->database, "DELETE FROM secrets WHERE id = ?1", SQL_VALUES(id), NULL,
                        err);
}

/* Placeholders. */

/* Errors go to the sandbox, so they do not repeat a randomized placeholder. */
static bool add_value(struct store *store, struct secrets_key *key, struct span placeholder,
                      struct buffer *filled, struct error *err)
{
    static const char sql[] = "SELECT id, name, encrypted_value FROM secrets WHERE owner = ?1 AND "
                              "placeholder = lower(?2)";
    AUTO(freep) char *text = memory_check(strndup(placeholder.data, placeholder.size));
    AUTO(list_free) struct list row = {0};
    if (store != NULL &&
        !database_run(store->database, sql, SQL_VALUES(store->owner, text), &row, err))
        return false;
    if (row.count == 0 && text_starts_with(text, PLACEHOLDER_START RANDOMIZED_PREFIX))
        return error_set(err, ERROR_NOT_FOUND, "no secret has its randomized placeholder");
    if (row.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "no secret has the placeholder %.200s", text);
    if (!load_key(store, key, false, err))
        return false;
    AUTO(buffer_free) struct buffer stored = {0};
    if (!decrypt_value(key, row.items[0], row.items[2], &stored))
        return error_set(
            err, ERROR_SYSTEM,
            "the secret %s was stored under another key than that of --secrets-key-file",
            row.items[1]);
    const struct span value = span_trim(span_without_bom(buffer_span(&stored)));
    if (memchr(value.data, '\n', value.size) != NULL)
        return error_set(err, ERROR_INVALID, "the secret %s has several lines", row.items[1]);
    buffer_add(filled, value.data, value.size);
    return true;
}

bool secrets_fill(struct store *store, struct secrets_key *key, const char *text,
                  struct buffer *filled, struct error *err)
{
    for (const char *start; (start = strstr(text, PLACEHOLDER_START)) != NULL;) {
        buffer_add(filled, text, (size_t)(start - text));
        text = strchrnul(start, '}');
        text += *text == '}';
        if (!add_value(store, key, (struct span){start, (size_t)(text - start)}, filled, err))
            return false;
    }
    buffer_add_text(filled, text);
    return true;
}
