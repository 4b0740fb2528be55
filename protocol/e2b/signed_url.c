#include "protocol/e2b/signed_url.h"

#include "protocol/secret.h"
#include "support/memory.h"
#include "support/system.h"
#include "support/url.h"

#include <sodium.h>

/* Returns "" for an absent parameter, and NULL for an invalid one. The caller frees it. */
static char *parameter(struct signed_url url, const char *name)
{
    char *value;
    struct error ignored;
    if (!url_query_parameter(url.query, name, &value, &ignored))
        return NULL;
    return value != NULL ? value : text_copy("");
}

bool signed_url_matches(struct signed_url url, const char *token)
{
    AUTO(freep) char *given = parameter(url, "signature");
    AUTO(freep) char *path = parameter(url, "path");
    AUTO(freep) char *user = parameter(url, "username");
    AUTO(freep) char *expiry = parameter(url, "signature_expiration");
    if (given == NULL || path == NULL || user == NULL || expiry == NULL)
        return false;

    AUTO(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%s:%s:%s:%s", path, url.is_write ? "write" : "read", user, token);
    if (expiry[0] != '\0')
        buffer_printf(&text, ":%s", expiry);
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const unsigned char *)text.data, text.size);
    char expected[64] = "v1_";
    sodium_bin2base64(expected + strlen("v1_"), sizeof expected - strlen("v1_"), hash, sizeof hash,
                      sodium_base64_VARIANT_ORIGINAL_NO_PADDING);

    /* If the client did not percent-encode a "+" of the base64, it was decoded as a space. */
    for (char *space = strchr(given, ' '); space != NULL; space = strchr(space, ' '))
        *space = '+';
    return secret_equals(expected, given);
}

bool signed_url_check(struct signed_url url, const char *token, struct error *err)
{
    AUTO(freep) char *given = parameter(url, "signature");
    AUTO(freep) char *expiry = parameter(url, "signature_expiration");
    if (given != NULL && given[0] == '\0')
        return error_set(err, ERROR_UNAUTHENTICATED, "missing signature query parameter");
    if (token == NULL || expiry == NULL || !signed_url_matches(url, token))
        return error_set(err, ERROR_UNAUTHENTICATED, "invalid signature");
    if (expiry[0] != '\0' && strtoll(expiry, NULL, 10) < system_unix_ns() / 1000000000)
        return error_set(err, ERROR_UNAUTHENTICATED, "signature is already expired");
    return true;
}
