#include "protocol/e2b/events_url.h"

#include "protocol/secret.h"
#include "support/memory.h"
#include "support/url.h"

#include <sodium.h>

enum {
    HASH_SIZE = 16
};

/* Returns the hash of a secret and a text in hex, which the caller frees. */
static char *hash_with_secret(const char *secret, const char *text)
{
    AUTO(freep) char *input = text_format("%s\n%s", secret, text);
    unsigned char hash[HASH_SIZE];
    char hex[2 * HASH_SIZE + 1];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)input, strlen(input), NULL, 0);
    return text_copy(sodium_bin2hex(hex, sizeof hex, hash, sizeof hash));
}

char *events_url_key(const char *token)
{
    return hash_with_secret(token, "events URL");
}

char *events_url_format(const char *execution_id, const char *key, const char *sandbox_id)
{
    struct buffer url = {0};
    buffer_printf(&url, "/executions/%s/events", execution_id);
    if (key == NULL)
        return buffer_text(&url);
    AUTO(freep) char *signature = hash_with_secret(key, execution_id);
    buffer_printf(&url, "?signature=%s", signature);
    if (sandbox_id != NULL) {
        AUTO(freep) char *encoded = url_encode(sandbox_id);
        buffer_printf(&url, "&" EVENTS_URL_SANDBOX_PARAMETER "=%s", encoded);
    }
    return buffer_text(&url);
}

bool events_url_check(const char *execution_id, const char *query, const char *token,
                      struct error *err)
{
    AUTO(freep) char *key = events_url_key(token);
    AUTO(freep) char *expected = hash_with_secret(key, execution_id);
    AUTO(freep) char *given = NULL;
    if (!url_query_parameter(query, "signature", &given, err) || !secret_equals(expected, given))
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "Give the token, or use the execution's events_url with its signature");
    return true;
}
