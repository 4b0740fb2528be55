#include "protocol/e2b/signed_url.h"

#include "common/http/guard.h"
#include "common/http/request.h"
#include "support/memory.h"
#include "support/system.h"

#include <sodium.h>

/* Empty if it is absent, and NULL if it is unfit. */
static char *parameter(struct evhttp_request *request, const char *name)
{
    char *value;
    struct error ignored;
    if (!http_parameter(request, name, &value, &ignored))
        return NULL;
    return value != NULL ? value : text_copy("");
}

bool signature_matches(struct evhttp_request *request, const char *token)
{
    AUTO(freep) char *given = parameter(request, "signature");
    AUTO(freep) char *path = parameter(request, "path");
    AUTO(freep) char *user = parameter(request, "username");
    AUTO(freep) char *expiry = parameter(request, "signature_expiration");
    if (given == NULL || path == NULL || user == NULL || expiry == NULL)
        return false;

    bool writes = evhttp_request_get_command(request) == EVHTTP_REQ_POST;
    AUTO(freep)
    char *text = text_format("%s:%s:%s:%s%s%s", path, writes ? "write" : "read", user, token,
                             expiry[0] != '\0' ? ":" : "", expiry);
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    char expected[64] = "v1_";
    sodium_bin2base64(expected + strlen("v1_"), sizeof expected - strlen("v1_"), hash, sizeof hash,
                      sodium_base64_VARIANT_ORIGINAL_NO_PADDING);

    /* A plus that was not encoded has become a space. */
    for (char *space; (space = strchr(given, ' ')) != NULL;)
        *space = '+';
    return guard_is_secret(expected, given);
}

bool signature_check(struct evhttp_request *request, const char *token, struct error *err)
{
    AUTO(freep) char *given = parameter(request, "signature");
    AUTO(freep) char *expiry = parameter(request, "signature_expiration");
    if (given != NULL && given[0] == '\0')
        return error_set(err, ERROR_UNAUTHENTICATED, "missing signature query parameter");
    if (token == NULL || expiry == NULL || !signature_matches(request, token))
        return error_set(err, ERROR_UNAUTHENTICATED, "invalid signature");
    return expiry[0] == '\0' || strtoll(expiry, NULL, 10) >= system_unix_ns() / 1000000000 ||
           error_set(err, ERROR_UNAUTHENTICATED, "signature is already expired");
}
