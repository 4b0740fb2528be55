/*
 * E2B's signed URLs, which let their holder read or write one file without the sandbox's token.
 * The SDK hashes the path, the operation, the user, the token and the expiry time, and puts the
 * hash in the query parameter `signature`.
 */
#pragma once

#include "support/error.h"

struct signed_url {
    const char *query; /* the text after the "?" */
    bool is_write;     /* whether the request uploads the file */
};

/* Returns true if the URL was signed with `token`, whether or not it has expired. */
bool signed_url_matches(struct signed_url url, const char *token);

/*
 * Checks the signature and the expiry time. Fails with ERROR_UNAUTHENTICATED and the message that
 * E2B's envd gives. `token` may be NULL, which matches no signature.
 */
MUST_USE bool signed_url_check(struct signed_url url, const char *token, struct error *err);
